"""One batch with several streams, for both tasks."""

import copy
import os
from collections.abc import Mapping
from typing import Any

from mmengine.registry import DATASETS
from torch.utils.data import Dataset

from ..errors import InputError, raise_if_any
from .checks import Census, check_dataset, label_counts
from .derived import DerivedFolder
from .sampling import Draw, RareClasses, shuffled_index
from .seeding import seeded
from .walk import build_dataset, image_root, images_of, leaves, metainfo_of

LABELLED = ('source', 'target_like')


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


@DATASETS.register_module()
class DomainStreams(Dataset):
    """The streams of an adaptation batch. `AdaptationLoop` draws `batch_size` images from each, independently.

    Args:
        source: any labelled data set of the toolbox.
        target: an `ImageFolder`, or None to train on the source alone.
        target_like: the folder of translated source images, which become a stream with the source's labels.
        source_like: the folder of translated target images, which the teacher then reads instead of the originals.
        ratio: images per batch slot, by stream, where not 1. `dict(target=2)` doubles the target's share.
        rare_classes: draw labelled images so that rare classes are seen more often.
    """

    def __init__(
        self,
        source: Any,
        target: Any = None,
        target_like: str | None = None,
        source_like: str | None = None,
        ratio: Mapping[str, int] | None = None,
        rare_classes: bool = False,
    ) -> None:
        self.streams = dict(source=build_dataset(copy.deepcopy(source)))
        self.translations: dict[str, str] = {}  # by the stream that reads them
        if target is not None:
            self.streams['target'] = build_dataset(target)
        if target_like:
            self.streams['target_like'] = build_dataset(source)
            self._redirect('target_like', target_like, 'img_path')
        if source_like and target is not None:
            self._redirect('target', source_like, 'teacher_img_path')
        for name, dataset in self.streams.items():
            if not len(dataset):
                check_dataset(dataset, name)
        self.ratio = {**dict.fromkeys(self.streams, 1), **(ratio or {})}
        for name, count in self.ratio.items():
            if name not in self.streams or not isinstance(count, int) or count < 1:
                raise InputError(f'ratio takes whole numbers from 1 for {list(self.streams)}, not {name}={count}.')
        self.metainfo = metainfo_of(self.streams['source'])
        self.rare = self._rare_classes() if rare_classes else None

    def _redirect(self, stream: str, folder: str, key: str) -> None:
        self.translations[stream] = folder
        redirect(self.streams[stream], folder, key)

    def _rare_classes(self) -> RareClasses:
        source = self.streams['source']
        check_dataset(source, 'source')
        counts = label_counts(source)
        return RareClasses([counts[source.get_data_info(index)['img_path']] for index in range(len(source))])

    def check(self, config: str = 'CONFIG') -> dict[str, Census]:
        """Check every file that training will read. `config` is named in the command that would mend a problem."""
        found = {name: check_dataset(data, name) for name, data in self.streams.items() if name != 'target_like'}
        for stream, folder in self.translations.items():
            raise_if_any(
                'The translated images are not ready',
                DerivedFolder(folder).problems(images_of(self.streams[stream])),
                f'Make them with: mmda translate {config}',
            )
        for data in self.streams.values():
            if hasattr(data, 'check_derived'):
                data.check_derived(config)
        return found

    def draw(self, stream: str, seed: int, position: int) -> dict:
        """The sample at one place of one stream: the same whenever and wherever it is asked for."""
        dataset = self.streams[stream]
        if self.rare and stream in LABELLED:
            index = self.rare.index(seed, stream, position)
        else:
            index = shuffled_index(seed, stream, position, len(dataset))
        with seeded(seed, stream, 'augment', position):
            return dataset[index]

    def __getitem__(self, slot: Draw) -> list[tuple[str, dict]]:
        if not isinstance(slot, Draw):
            raise InputError("DomainStreams needs train_cfg = dict(type='AdaptationLoop', ...).")
        return [
            (stream, self.draw(stream, slot.seed, slot.position * count + offset))
            for stream, count in self.ratio.items()
            for offset in range(count)
        ]

    def __len__(self) -> int:
        return len(self.streams['source'])


def has_streams(dataset: Any) -> bool:
    return isinstance(dataset, DomainStreams) or isinstance(dataset, dict) and dataset['type'] == 'DomainStreams'


def as_streams(dataset: Any) -> DomainStreams:
    """A training data set, or its config, as streams: a stock one becomes the source."""
    if not has_streams(dataset):
        return DomainStreams(dataset)
    return DATASETS.build(dataset) if isinstance(dataset, dict) else dataset


def collate_streams(slots: list[list[tuple[str, dict]]]) -> dict[str, dict[str, list]]:
    """Gather samples into one stock batch per stream. The teacher's views of the target form the stream 'teacher'."""
    batch: dict[str, dict[str, list]] = {}
    for slot in slots:
        for stream, sample in slot:
            views = (
                {stream: sample['student'], 'teacher': sample['teacher']} if 'teacher' in sample else {stream: sample}
            )
            for name, view in views.items():
                for key, value in view.items():
                    batch.setdefault(name, {}).setdefault(key, []).append(value)
    return batch


def collate_source(slots: list[list[tuple[str, dict]]]) -> dict[str, list]:
    """The stock batch that a model without streams expects."""
    return collate_streams(slots)['source']
