"""The labels of a data set, as its own transforms give them before any augmentation."""

import contextlib
import copy
import functools
import hashlib
import pickle
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.dataset import BaseDataset
from PIL import Image

from .cache import cached, remembered, signature, source_stamp, stamp
from .folder import ImageFolder
from .image_info import PILLOW_ERRORS, ImageInfo, error_text, image_infos
from .transforms import try_transform
from .walk import branches

IGNORE = 255
TRIED = 50  # records, of which one is used to find the transforms


class Labels(NamedTuple):
    """Of one image. Either `problem` says why they cannot be loaded, or the other fields describe them."""

    problem: str = ''
    unit: str = ''  # 'objects' or 'pixels'; empty if the pipeline loads no labels
    counts: Sequence[Sequence[int]] = ()  # [label, count] rows; ignored boxes are left out, ignored pixels are not
    shape: Sequence[int] = ()  # of a mask


def _describe(results: dict, record: dict) -> Labels:
    if 'gt_bboxes_labels' in results:
        labels = np.asarray(results['gt_bboxes_labels'])
        labels = labels[~np.asarray(results.get('gt_ignore_flags', np.zeros(len(labels))), bool)]
        return Labels('', 'objects', sorted(Counter(labels.tolist()).items()))
    if 'instances' in record:  # a test pipeline need not load boxes
        counts = Counter(int(item['bbox_label']) for item in record['instances'] if not item.get('ignore_flag'))
        return Labels('', 'objects', sorted(counts.items()))
    if 'gt_seg_map' not in results:
        return Labels()
    mask = np.asarray(results['gt_seg_map'])
    if mask.dtype == np.uint8:
        rows = [(value, count) for value, count in enumerate(np.bincount(mask.ravel()).tolist()) if count]
    else:
        rows = np.stack(np.unique(mask.astype(np.int64), return_counts=True), 1).tolist()
    return Labels('', 'pixels', rows, list(mask.shape))


def _cut_values(path: str) -> str:
    """mmseg's loader keeps a mask's lower 8 bits, so that 257 would pass for class 1."""
    with contextlib.suppress(*PILLOW_ERRORS), Image.open(path) as mask:
        values = np.unique(np.array(mask)).tolist() if mask.mode.startswith('I') else []
        if beyond := [value for value in values if IGNORE < value < 2**16 - 1]:
            return f'has the labels {beyond[:8]}, and the loader keeps only values up to {IGNORE}'
    return ''


class LabelReader:
    """Runs the transforms of a branch that decide the labels: those that draw no random number and move no pixel.

    Args:
        branch: a built leaf and its wrappers, from `branches`.
    """

    def __init__(self, branch: Sequence[Any]) -> None:
        self.leaf = branch[0]
        pipelines = [getattr(level, 'pipeline', ()) for level in branch]
        self.pipeline = [
            transform for transforms in pipelines for transform in getattr(transforms, 'transforms', transforms)
        ]
        self.first: list[Callable] = []  # the transforms before the image is loaded
        while self.pipeline and len(self.leaf):
            results = try_transform(self.pipeline[0], self.record(0)).results
            if not results or 'img' in results:
                break
            if 'img_path' in results:
                self.first.append(self.pipeline.pop(0))
            else:  # one transform is the whole pipeline, as for CycleGAN, so the files are read plainly
                self.pipeline = []
        self.loader: BaseTransform = self.pipeline[0] if self.pipeline else None
        self.loads_masks = any(getattr(transform, 'with_mask', False) for transform in self.pipeline)
        self.transforms: list[Callable] = []
        self.quick: list[Callable] | None = []  # the same without the image and objects' masks, if that will do
        if self.loader and not isinstance(self.leaf, ImageFolder) and (sample := self._sample()):
            self._choose_transforms(*sample)

    def record(self, index: int) -> dict:
        record = self.leaf.get_data_info(index)
        for transform in self.first:
            record = transform(record)
        return record

    def _sample(self) -> tuple[dict, dict] | None:
        """One of the first records, with objects if any has some, and what the loader makes of it."""
        first = [self.record(index) for index in range(min(len(self.leaf), TRIED))]
        for record in sorted(first, key=lambda record: not record.get('instances')):
            readable = not next(image_infos([str(record['img_path'])], loader=self.loader)).problem
            if readable and (results := try_transform(self.loader, record).results):
                return record, results
        return None

    def _choose_transforms(self, record: dict, results: dict) -> None:
        self.quick, augmented = None, results
        for transform in copy.deepcopy(self.pipeline[1:]):
            if hasattr(transform, 'get_indexes'):  # it mixes several images
                continue
            effect, in_turn = try_transform(transform, results), try_transform(transform, augmented)
            augmented = in_turn.results or augmented
            if effect.draws or effect.error and not in_turn.error:  # the latter needs what an augmentation leaves
                continue
            mask, after = results.get('gt_seg_map'), (effect.results or {}).get('gt_seg_map')
            relabels = np.shape(after) == np.shape(mask) and not np.array_equal(after, mask)
            if effect.error or effect.keeps_image or relabels:
                self.transforms.append(transform)
                results = effect.results or results
            if effect.error:  # each record that it fails on will be named
                return
        # Most transforms need neither the image nor objects' masks, which take far longer to decode than labels.
        self.quick = [copy.copy(transform) for transform in self.transforms]
        for transform in self.quick:
            if getattr(transform, 'with_mask', False):
                transform.with_mask = False  # type: ignore[attr-defined]
        if self.describe(record, results['img'].shape[:2]) != _describe(results, record):
            self.quick = None

    def box_without_mask(self, record: dict) -> list[float] | None:
        """That of the first object that has no mask, if the pipeline loads masks."""
        objects = record.get('instances', ()) if self.loads_masks else ()
        return next((item['bbox'] for item in objects if 'mask' not in item), None)

    def load(self, record: dict, size: tuple[int, int]) -> dict:
        results = dict(pickle.loads(pickle.dumps(record)), img_shape=size, ori_shape=size)
        doubt = self.box_without_mask(record)  # which may be what the real transforms fail on
        for transform in [self.loader, *self.transforms] if self.quick is None or doubt else self.quick:
            results = transform(results) or results
        return results

    def describe(self, record: dict, size: tuple[int, int]) -> Labels:
        try:
            labels = _describe(self.load(record, size), record)
        except Exception as error:  # whatever the user's transforms raise
            return Labels(
                'is missing' if isinstance(error, FileNotFoundError) else f'fails to load ({error_text(error)})'
            )
        if labels.unit == 'pixels' and any(getattr(transform, 'with_seg', False) for transform in self.transforms):
            return Labels(problem) if (problem := _cut_values(record['seg_map_path'])) else labels
        return labels

    def __iter__(self) -> Iterator[tuple[dict, ImageInfo, Labels]]:
        """Each record, with its `ImageInfo` and its labels."""
        records = [self.record(index) for index in range(len(self.leaf))]
        paths = [str(record['img_path']) for record in records]
        images = list(image_infos(paths, loader=self.loader))
        if isinstance(self.leaf, ImageFolder):
            return zip(records, images, [Labels()] * len(records), strict=True)
        stamps = []
        for record, image in zip(records, images, strict=True):
            content = zlib.crc32(pickle.dumps({**record, 'sample_idx': 0}))
            stamps.append(f'{image.digest}:{content}:{stamp(mask) if (mask := record.get("seg_map_path")) else ""}')

        def answer(index: int) -> list:
            image = images[index]
            size = image.height, image.width
            return list(Labels(image.problem) if image.problem else self.describe(records[index], size))

        answers = cached(signature(self.transforms), paths, answer, stamps)
        return zip(records, images, map(Labels._make, answers), strict=True)

    @functools.cached_property
    def _state(self) -> tuple[str, str]:
        """Which data set this is, and a digest of all that its labels depend on; empty if a file cannot be seen."""
        leaf = self.leaf
        listed = leaf.data_bytes if leaf.serialize_data else pickle.dumps(leaf.data_list)
        transforms = signature([*self.first, *self.pipeline[:1], *self.transforms])
        name = f'{leaf.ann_file} {leaf.data_prefix} {len(leaf)} {transforms}'
        state = f'{hashlib.sha256(listed).hexdigest()} {type(leaf)} {source_stamp(leaf)}'

        def files() -> list[str]:
            records = map(self.record, range(len(leaf)))
            return [
                str(path) for record in records for key in ('img_path', 'seg_map_path') if (path := record.get(key))
            ]

        stamps = [stamp(path) for path in remembered(f'files of {name}', state, files)]
        return name, hashlib.sha256(repr([state, stamps]).encode()).hexdigest() if all(stamps) else ''

    def remember(self, question: str, answer: Callable[[], Any]) -> Any:
        """`answer()` about the whole leaf, which is kept until its records, transforms or files change."""
        name, state = self._state
        return remembered(f'{question} of {name}', state, answer) if state else answer()


def ignored_labels(leaf: BaseDataset) -> tuple[int, ...]:
    """For a detection set, none: 255 may be one of its classes."""
    return () if 'instances' in leaf.get_data_info(0) else (IGNORE, getattr(leaf, 'ignore_index', IGNORE))


def _counts_by_path(reader: LabelReader) -> dict[str, list]:
    return reader.remember('counts', lambda: {str(record['img_path']): labels.counts for record, _, labels in reader})


def label_counts(dataset: BaseDataset) -> dict[str, Counter]:
    """Each image's objects or pixels by class number, by the image's path. Ignored ones are not counted."""
    found = {}
    for branch in branches(dataset):
        ignored = ignored_labels(branch[0])
        for path, counts in _counts_by_path(LabelReader(branch)).items():
            found[path] = Counter({label: count for label, count in counts if label not in ignored})
    return found
