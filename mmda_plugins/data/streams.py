"""One batch with several streams, for both tasks."""

import contextlib
import copy
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from mmengine.registry import DATASETS
from torch.utils.data import Dataset

from ..errors import InputError, raise_if_any
from .checks import DatasetStats, check_dataset
from .derived import problems
from .image_info import image_infos
from .labels import label_counts
from .sampling import Balance, Draw, ImageSampler, capped, class_balanced, rare_classes_first
from .seeding import seeded
from .walk import build_dataset, image_root, images_of, leaves, metainfo_of


class _FromTranslation:
    """A first transform that writes, under `key`, the path of the image's translation."""

    def __init__(self, root: str, folder: str, key: str) -> None:
        self.root, self.folder, self.key = root, folder, key

    def __call__(self, results: dict) -> dict:
        results[self.key] = os.path.join(self.folder, os.path.relpath(results['img_path'], self.root))
        return results


def redirect(dataset: Any, folder: str, key: str) -> None:
    """Make each sample's `key` the path of its image's translation in `folder`."""
    root = image_root(dataset)
    for leaf in leaves(dataset):
        leaf.pipeline.transforms.insert(0, _FromTranslation(root, folder, key))


@dataclass
class Stream:
    """A data set, and how its images enter each batch."""

    name: str
    dataset: Any
    domain: Literal['source', 'target']
    labelled: bool
    translation: str | None = None  # read in place of a labelled image, or as the weak view of an unlabelled one
    share: int = 1  # images per batch slot
    sampler: ImageSampler = field(init=False)

    def __post_init__(self) -> None:
        if not len(self.dataset):
            check_dataset(self.dataset, self.name)
        if self.translation:
            redirect(self.dataset, self.translation, 'img_path' if self.labelled else 'teacher_img_path')
        self.sampler = ImageSampler(self.name, np.zeros(len(self.dataset)))

    def _records(self) -> Any:
        return map(self.dataset.get_data_info, range(len(self.dataset)))

    def plan_batches(self, batch_size: int, by_aspect_ratio: bool, balance: Balance | None) -> None:
        groups, chances = np.zeros(len(self.dataset)), None
        if by_aspect_ratio:
            info = image_infos(record['img_path'] for record in self._records())
            groups = np.array([image.width < image.height for image in info])
        if balance and self.labelled and self.domain == 'source':
            counts = label_counts(self.dataset)
            chances = capped(balance([counts[record['img_path']] for record in self._records()]))
        self.sampler = ImageSampler(self.name, groups, batch_size * self.share, chances)

    def draw(self, seed: int, position: int) -> dict:
        """The sample at one place: the same whenever and wherever it is asked for."""
        with seeded(seed, self.name, 'augment', position):
            return self.dataset[self.sampler.index(seed, position)]


@contextlib.contextmanager
def without_translation(target: Stream) -> Iterator[None]:
    """A block in which this process draws the target's weak views from the originals."""
    steps = target.dataset.pipeline.transforms
    redirection = steps.pop(0)
    try:
        yield
    finally:
        steps.insert(0, redirection)


@DATASETS.register_module()
class DomainStreams(Dataset):
    """The streams of an adaptation batch. `AdaptationLoop` draws `batch_size` images from each, independently.

    Args:
        source: any labelled data set of the toolbox, or None to do without.
        target: an `ImageFolder`, or None to train on labelled images alone.
        target_like: the folder of translated source images, which become a stream with the source's labels.
        source_like: the folder of translated target images, which the teacher then reads instead of the originals.
        ratio: images per batch slot, by stream, where not 1. `dict(target=2)` doubles the target's share.
        rare_classes: draw source images that hold rare classes more often, as TransDA does.
        target_labelled: a labelled data set of target images.
        metainfo: the class names by their numbers, where the first data set does not list them so.

    Example:
        dataset=dict(_delete_=True, type='DomainStreams', source=_base_.train_dataloader.dataset,
                     target=dict(type='ImageFolder', root='new_images/', pipeline=...))
    """

    def __init__(
        self,
        source: Any = None,
        target: Any = None,
        target_like: str | None = None,
        source_like: str | None = None,
        ratio: Mapping[str, int] | None = None,
        rare_classes: bool = False,
        target_labelled: Any = None,
        metainfo: dict | None = None,
    ) -> None:
        wanted: list[tuple[str, Any, Literal['source', 'target'], bool, str | None]] = [
            ('source', source, 'source', True, None),
            ('target_like', source if target_like else None, 'source', True, target_like),
            ('target_labelled', target_labelled, 'target', True, None),
            ('target', target, 'target', False, source_like),
        ]
        self.streams = {
            name: Stream(name, build_dataset(copy.deepcopy(dataset)), domain, labelled, translation)
            for name, dataset, domain, labelled, translation in wanted
            if dataset is not None
        }
        if not self.streams:
            raise InputError('DomainStreams needs a source or a target.')
        for name, share in (ratio or {}).items():
            if name not in self.streams or not isinstance(share, int) or share < 1:
                raise InputError(f'ratio takes whole numbers from 1 for {list(self.streams)}, not {name}={share}.')
            self.streams[name].share = share
        self._first = next(iter(self.streams.values())).dataset
        self.metainfo, self.rare_classes = {**metainfo_of(self._first), **(metainfo or {})}, rare_classes

    def check(self, config: str = 'CONFIG') -> dict[str, DatasetStats]:
        """Check every file that training will read. `config` is named in the command that would mend a problem."""
        found = {
            name: check_dataset(stream.dataset, name) for name, stream in self.streams.items() if name != 'target_like'
        }
        for stream in self.streams.values():
            if stream.translation:
                raise_if_any(
                    'The translated images are not ready',
                    problems(stream.translation, images_of(stream.dataset)),
                    f'Make them with: mmda translate {config}',
                )
            if hasattr(stream.dataset, 'check_derived'):
                stream.dataset.check_derived(config)
        return found

    def plan_batches(self, batch_size: int, by_aspect_ratio: bool = False, by_class: bool = False) -> None:
        """Set up each checked stream's sampler."""
        balance: Balance | None = None
        if self.rare_classes:
            balance = rare_classes_first
        elif by_class:
            balance = class_balanced
        for stream in self.streams.values():
            stream.plan_batches(batch_size, by_aspect_ratio, balance)

    def __getitem__(self, slot: Draw) -> list[tuple[str, dict]]:
        if not isinstance(slot, Draw):
            raise InputError("DomainStreams needs train_cfg = dict(type='AdaptationLoop', ...).")
        return [
            (name, stream.draw(slot.seed, slot.position * stream.share + offset))
            for name, stream in self.streams.items()
            for offset in range(stream.share)
        ]

    def __len__(self) -> int:
        return len(self._first)


def has_streams(dataset: Any) -> bool:
    return isinstance(dataset, DomainStreams) or isinstance(dataset, dict) and dataset['type'] == 'DomainStreams'


def as_streams(dataset: Any) -> DomainStreams:
    """A training data set, or its config, as streams: a plain one becomes the source."""
    if not has_streams(dataset):
        return DomainStreams(dataset)
    return DATASETS.build(dataset) if isinstance(dataset, dict) else dataset


def _stacked(samples: list[dict]) -> dict:
    """A list for each key. The further views of an unlabelled image are dicts, and become dicts of lists."""
    columns = {key: [sample[key] for sample in samples] for key in samples[0]}
    return {key: _stacked(column) if type(column[0]) is dict else column for key, column in columns.items()}


def collate_streams(slots: list[list[tuple[str, dict]]]) -> dict[str, dict]:
    """Gather samples into one plain batch per stream. An unlabelled one holds that of its weak views under 'weak'."""
    samples: dict[str, list[dict]] = {}
    for slot in slots:
        for stream, sample in slot:
            samples.setdefault(stream, []).append(sample)
    return {stream: _stacked(own) for stream, own in samples.items()}


def collate_source(slots: list[list[tuple[str, dict]]]) -> dict[str, list]:
    """The plain batch that a model without streams expects."""
    return collate_streams(slots)['source']
