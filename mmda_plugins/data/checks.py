"""Finding bad data before the first step, and counting what is there."""

import copy
import os
import traceback
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from mmengine.dataset import BaseDataset
from mmengine.registry import DATASETS

from ..errors import InputError, raise_if_any
from .image_info import ImageInfo, error_text
from .labels import IGNORE, LabelReader, Labels, ignored_labels
from .names import counted, some
from .transforms import try_transform
from .walk import branches, build_dataset, kind, leaves, registered

SLACK = 2  # pixels by which tools round sizes and boxes differently


@dataclass
class DatasetStats:
    """A data set's images, its objects or pixels by class name, and what was odd but usable."""

    images: int = 0
    unit: str = ''
    counts: Counter = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    totals: Counter = field(default_factory=Counter)  # by class number, as names may repeat
    ignored: int = 0  # pixels


def _no_images(leaf: BaseDataset, role: str) -> InputError:
    places = [place for place in (leaf.ann_file, *leaf.data_prefix.values()) if place and place != leaf.data_root]
    text = f'The {role} data set has no images. {type(leaf).__name__} looked at {some(places or [leaf.data_root])}'
    if hasattr(leaf, 'img_suffix'):
        text += f', for names that end in {leaf.img_suffix!r} (its img_suffix)'
    if (leaf.filter_cfg or {}).get('filter_empty_gt'):
        classes = some(leaf.metainfo.get('classes') or ())
        text += f", and filter_empty_gt keeps only images with objects of metainfo's classes: {classes}"
    return InputError(f'{text}.')


def _being_read(error: BaseException) -> str:
    """The XML file that a toolbox's reader had reached. Its errors do not say."""
    frames = [frame.f_locals for frame, _ in traceback.walk_tb(error.__traceback__)]
    return next((str(names['xml_path']) for names in frames if 'xml_path' in names), '')


def _explain(leaf: dict, role: str) -> None:
    """Raise the reason why a leaf cannot be built, if it cannot."""
    if registered(DATASETS, leaf) is None:
        raise InputError(f'The data set type {leaf["type"]!r} is not registered; is it in custom_imports?')
    try:
        built = DATASETS.build(copy.deepcopy(leaf) | dict(lazy_init=True))
        built.serialize_data = False  # which fails on an empty list
        built.full_init()
    except InputError:
        raise
    except Exception as error:
        file = os.path.join(leaf.get('data_root') or '', leaf.get('ann_file') or '')
        file = file or some([*leaf.get('paths', ()), *(leaf.get('data_prefix') or {}).values()])
        raise InputError(
            f'{kind(leaf)} cannot read the {role} data, {_being_read(error) or file}: {error_text(error)}'
        ) from error
    if not len(built):
        raise _no_images(built, role)


def open_dataset(config: dict, role: str) -> BaseDataset:
    """Build a data set quietly. Whatever stops its class is raised as an `InputError` that names the files."""
    try:
        return build_dataset(copy.deepcopy(config))
    except InputError:
        raise
    except Exception as error:
        for leaf in leaves(config):
            _explain(leaf, role)
        raise InputError(f'The {role} data set cannot be built: {error_text(error)}') from error


class _LeafCheck:
    """Iterating gives the problems of one leaf, and counts its labels."""

    def __init__(self, branch: list[Any], training: bool) -> None:
        self.reader, self.leaf, self.training = LabelReader(branch), branch[0], training
        self.ignored, self.unit = ignored_labels(self.leaf), ''
        self.totals: Counter = Counter()
        self.classes = [str(name) for name in self.leaf.metainfo.get('classes') or ()]
        self.other_size: list[str] = []
        self.unreadable: list[str] = []
        self.resizes: bool | None = None

    def __iter__(self) -> Iterator[str]:
        for record, image, labels in self.reader:
            path = record['img_path']
            listed_in = record.get('xml_path') or record.get('label_path') or self.leaf.ann_file
            file = record.get('seg_map_path') or f'{listed_in}: {path}'
            if image.problem and self.training and getattr(self.reader.loader, 'ignore_empty', False):
                self.unreadable.append(path)
            elif image.problem:
                yield f'{path} {image.problem}'
            elif labels.problem and (box := self.reader.box_without_mask(record)):
                yield f'{file} has an object with no segmentation, at {box}, and the pipeline loads masks (with_mask)'
            elif labels.problem:
                yield f'{file} {labels.problem}'
            elif labels.unit and (problem := self._misfit(record, image, labels) or self._count(labels)):
                yield f'{file} {problem}'

    def add_to(self, stats: DatasetStats) -> list[str]:
        """Returns the problems. A leaf that had none is not looked through again."""
        problems: list[str] = []

        def look() -> list | None:
            problems.extend(self)
            return None if problems else [self.unit, list(self.totals.items()), self.other_size, self.unreadable]

        transforms = [
            type(transform).__name__ for transform in self.reader.pipeline if self.training
        ]  # which may resize masks
        found = self.reader.remember(f'check {len(self.classes)} {self.ignored} {transforms}', look)
        unit, totals, other_size, unreadable = found or ('', (), (), ())
        stats.images, stats.unit = stats.images + len(self.leaf), unit or stats.unit
        stats.counts.update(dict.fromkeys(self.classes, 0))
        for label, count in totals:
            if label in self.ignored:
                stats.ignored += count
            else:
                stats.totals[label] += count
                stats.counts[self.classes[label]] += count
        if other_size:
            stats.notes.append(
                f'The labels of {counted(len(other_size), "image")} are for another size than the image has, and are '
                f'used as in plain training: {some(other_size)}.'
            )
        if unreadable:
            stats.notes.append(f'Unreadable, and skipped as the loader has ignore_empty: {some(unreadable)}.')
        return problems

    def _misfit(self, record: dict, image: ImageInfo, labels: Labels) -> str:
        size = f'{image.width}x{image.height}'
        if labels.unit == 'pixels':
            if len(labels.shape) > 2:
                return f'is RGB, or has {labels.shape[2]} channels otherwise; a mask has one, holding class numbers'
            height, width = labels.shape
            if (width, height) == (image.width, image.height):
                return ''
            alike = abs(width * image.height - height * image.width) <= max(image.width, image.height, width, height)
            if not (alike and self.training and self._resized_together(record)):
                return f'is {width}x{height}, but its image {record["img_path"]} is {size}'
        else:
            objects = record.get('instances', ())
            width, height = (int(float(record.get(side) or 0)) for side in ('width', 'height'))
            if not width or (width, height) == (image.width, image.height):
                return ''
            turned = image.turned and (height, width) == (image.width, image.height)
            outside = any(
                item['bbox'][2] > image.width + SLACK or item['bbox'][3] > image.height + SLACK for item in objects
            )
            if turned or outside and max(abs(width - image.width), abs(height - image.height)) > SLACK:
                cause = 'by its EXIF rotation' if turned else 'and has boxes outside the image'
                return f'is {size} as it is loaded, but its annotation is for {width}x{height}, {cause}'
        self.other_size.append(f'{record["img_path"]} ({size}, not {width}x{height})')
        return ''

    def _resized_together(self, record: dict) -> bool:
        """Whether the pipeline brings an image and its mask to one size before it does anything else with them."""
        if self.resizes is None:
            self.resizes, results = False, record
            for transform in copy.deepcopy(self.reader.pipeline):
                results = try_transform(transform, results).results or results
                if 'gt_seg_map' in results and results['gt_seg_map'].shape == results['img'].shape[:2]:
                    self.resizes = 'scale_factor' in results
                    break
        return self.resizes

    def _count(self, labels: Labels) -> str:
        classes = len(self.classes)
        if outside := [label for label, _ in labels.counts if not 0 <= label < classes and label not in self.ignored]:
            ignore = f', or {self.ignored[-1]} to ignore' if self.ignored else ''
            return f'has the labels {outside[:8]}, outside the {classes} classes (0 to {classes - 1}{ignore})'
        self.unit = labels.unit
        for label, count in labels.counts:
            self.totals[label] += count
        return ''


def _problems(dataset: BaseDataset, stats: DatasetStats, role: str) -> Iterator[str]:
    for branch in branches(dataset):
        if not len(branch[0]):
            raise _no_images(branch[0], role)
        yield from _LeafCheck(branch, training=role in ('source', 'target_like')).add_to(stats)
    if stats.ignored and len(stats.counts) > 1 and set(stats.totals) <= {0}:
        yield (
            f'The masks in {leaves(dataset)[0].data_prefix.get("seg_map_path")} hold no class but the first. If they '
            f'are saved as 0 and 255, save them as 0 and 1: {IGNORE} means "ignore this pixel".'
        )


def check_dataset(dataset: BaseDataset, role: str) -> DatasetStats:
    """Raise an error that names every unusable file of `dataset`, or return its counts."""
    stats = DatasetStats()
    raise_if_any(f'The {role} data cannot be used', _problems(dataset, stats, role))
    return stats
