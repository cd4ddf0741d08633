"""Reading a segmentor's labels."""

import contextlib
import copy
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine.dataset import BaseDataset
from mmengine.registry import DATASETS, METRICS
from mmseg.structures import SegDataSample
from PIL import Image

from ..data.image_info import PILLOW_ERRORS
from ..data.images import read_mask
from ..data.labels import IGNORE
from ..data.names import ClassNames, name_key
from ..data.pictures import spread
from ..data.transforms import build_transform, transform_roles, try_transform
from ..data.walk import full_pipeline, kind, leaves, nested, records, registered
from ..errors import InputError
from ..formats.base import Context
from ..formats.label_set import paired
from ..inputs.datasets import Datasets, GivenLabels
from ..inputs.user_config import ROLES, UserConfig


class Encoding:
    """How the config reads a mask file for scoring: as its validation set does, or else as its test set or source."""

    def __init__(self, user_config: UserConfig) -> None:
        self.user_config, self.pipeline = user_config, user_config.inference_pipeline()
        self.transforms: list[dict] = [dict(type='LoadAnnotations')]
        self.settings: dict[str, Any] = dict(label_map=None, reduce_zero_label=False)
        self.palette: list = []
        for role in (*ROLES[1:], ROLES[0]):
            pipeline = full_pipeline(config) if (config := user_config.dataset_config(role)) else []
            if config and (transforms := _label_transforms(pipeline)):
                self.transforms = transforms
                self.pipeline = self.pipeline if role == 'source' else pipeline
                self._copy_settings(leaves(user_config.try_open(role) or _unopened(leaves(config)[0]))[0])
                break
        if not _label_transforms(self.pipeline):
            self.pipeline[-1:-1] = self.transforms

    def _copy_settings(self, leaf: BaseDataset) -> None:
        names = ('label_map', 'reduce_zero_label', 'ignore_index', 'img_suffix', 'seg_map_suffix')
        self.settings.update({name: getattr(leaf, name) for name in names if hasattr(leaf, name)})
        if getattr(leaf, '_fully_initialized', False):  # a class may put others in its records
            self.settings.update({key: value for key, value in leaf.get_data_info(0).items() if key in names})
            self.palette = list(leaf.metainfo.get('palette') or ())

    def load(self, path: str, size: tuple[int, int]) -> np.ndarray | None:
        """The class numbers that the config's transforms make of a file; None if they make no mask of it."""
        results: dict | None = dict(self.settings, seg_map_path=path, seg_fields=[], img_shape=size, ori_shape=size)
        for transform in map(build_transform, self.transforms):
            results = results and try_transform(transform, dict(results, img=np.ones((*size, 3), np.uint8))).results
        mask = (results or {}).get('gt_seg_map')
        return mask if np.shape(mask) == size else None

    def table(self) -> list[int]:
        """The class number of each grey value."""
        path = os.path.join(self.user_config.scratch.name, 'values.png')
        Image.fromarray(np.arange(256, dtype=np.uint8).reshape(16, 16).repeat(8, 0).repeat(8, 1)).save(path)
        mask = self.load(path, (128, 128))
        return list(range(256)) if mask is None else mask[4::8, 4::8].ravel().astype(int).tolist()


def _model_ignores(user_config: UserConfig) -> list[int]:
    return [
        part['ignore_index']
        for part in nested(user_config.entries['model'])
        if isinstance(part.get('ignore_index'), int)
    ]


def _ignored_value(user_config: UserConfig, classes: list[str]) -> dict:
    """Tells a data set of a value beyond the classes that the model ignores. That changes no label."""
    values = [value for value in _model_ignores(user_config) if len(classes) <= value < IGNORE]
    return dict(ignore_index=values[0]) if values else {}


def _unopened(leaf: dict) -> Any:
    """A data set that has its settings, and has read no file."""
    with contextlib.suppress(Exception):  # whatever the user's class raises without its files
        return DATASETS.build(dict(copy.deepcopy(leaf), lazy_init=True))
    return type('Settings', (), leaf)()


def _label_transforms(pipeline: list[dict]) -> list[dict]:
    return (
        [transform for transform, role in zip(pipeline, transform_roles(pipeline), strict=True) if role == 'labels']
        if pipeline
        else []
    )


def _replace_label_transforms(pipelines: list[list[dict]], transforms: list[dict]) -> list[list[dict]]:
    """`transforms` take the place of the first transform that loads or changes labels, and the others go."""
    roles, waiting = (
        iter(transform_roles([transform for pipeline in pipelines for transform in pipeline])),
        [transforms],
    )
    return [
        [
            new
            for transform in pipeline
            for new in ([transform] if next(roles) != 'labels' else waiting.pop() if waiting else [])
        ]
        for pipeline in pipelines
    ]


def _own_loader(dataset: BaseDataset, encoding: Encoding, classes: list[str]) -> dict | None:
    """The transform that reads these labels, unless the config's own transforms do."""
    if 'seg_shapes' in dataset.get_data_info(0):
        return dict(type='LoadShapeMask')
    if legend := dataset.legend:
        values = [legend.values.get(value) for value in range(max(legend.values) + 1)]
        return _colour_loader(legend.colours, values)
    palette: list[int] = []
    coloured, paths = [], [record['seg_map_path'] for record in records(dataset)]
    for path in paths:
        with contextlib.suppress(*PILLOW_ERRORS), Image.open(path) as mask:  # the checks will name a bad file
            palette = palette or mask.mode == 'P' and mask.getpalette() or []
            if len(mask.getbands()) > 1:
                coloured.append((path, mask.size[::-1]))
    if not coloured or len(coloured) == len(paths) and encoding.load(*coloured[0]) is not None:
        return None
    table = encoding.table()
    colours = {tuple(colour): label for label, colour in enumerate(encoding.palette)}
    for index in reversed(range(len(palette) // 3)):  # an editor may have saved some palette images in RGB
        if table[index] < len(classes) or table[index] == IGNORE:
            colours[tuple(palette[3 * index : 3 * index + 3])] = table[index]
    return _colour_loader(colours, table)


def _colour_loader(colours: dict[tuple, int], values: Sequence[int | None]) -> dict:
    return dict(type='LoadColourMask', colours=[(*colour, label) for colour, label in colours.items()], values=values)


def _check_values(folder: str, dataset: BaseDataset, table: list[int], stored: list[int]) -> None:
    """Refuse masks that the config's transforms would flatten, as a threshold at 127 does to masks of 0 and 1."""
    values: set[int] = set()
    for index in spread(range(len(dataset)), 20):
        with contextlib.suppress(*PILLOW_ERRORS):  # the checks will name a bad file
            mask = read_mask(dataset.get_data_info(index)['seg_map_path'])
            values.update(np.unique(mask).tolist() if mask.ndim == 2 and mask.dtype.itemsize == 1 else ())
    if len(values) > 1 and len({table[value] for value in values}) == 1 and table[min(values)] != IGNORE:
        raise InputError(
            f"The masks in {folder} hold the values {sorted(map(int, values))}, of which the config's transforms make "
            f'one class. Save the classes as your own masks do: {stored}.'
        )


class MaskDatasets(Datasets):
    def numbering(self, leaf: dict) -> tuple[list, list, dict[str, list]]:
        return (listed := self.listed_classes(leaf)), listed, {}

    def aligned(self, config: dict, classes: list[str], notes: list[str]) -> dict:
        """Masks hold numbers, not names, so all that can be done is to see that the lists agree."""
        config = copy.deepcopy(config)
        for leaf in leaves(config):
            leaf.update(_ignored_value(self.user_config, classes))
            own = [str(name) for name in self.listed_classes(leaf)]
            keys, wanted = ([name_key(name) for name in names] for names in (own, classes))
            if len(keys) != len(wanted) or any(
                key in wanted and key != other for key, other in zip(keys, wanted, strict=True)
            ):
                raise InputError(f'A {kind(leaf)} numbers its classes {own}, and the model {classes}.')
            if keys != wanted:
                notes.append(f"A {kind(leaf)} calls its classes {own}; they are taken as the model's {classes}.")
        return config

    def review_labels(self, dataset: BaseDataset, notes: list[str]) -> list[str]:
        leaf = leaves(dataset)[0]
        ignored = {getattr(leaf, 'ignore_index', IGNORE), *_model_ignores(self.user_config)}
        return [str(name) for label, name in enumerate(leaf.metainfo['classes']) if label in ignored]

    def scoring(self, config: dict, metrics: list[dict], notes: list[str]) -> tuple[dict, list[dict]]:
        for metric in metrics:
            built = registered(METRICS, metric)
            if built is METRICS.get('mmseg.IoUMetric'):
                metric['type'] = 'NamedIoUMetric'
            if self.user_config.usage.classes:
                metric.pop('means', None)
        # Cityscapes' own script scores files that it must first write, and gives the same IoU.
        metrics = [metric for metric in metrics if kind(metric) != 'CityscapesMetric']
        return config, self.able_to_choose(metrics, ('NamedIoUMetric',), notes) or [dict(type='NamedIoUMetric')]

    def labelled(
        self, given: GivenLabels, classes: list[str], metrics: list[dict], notes: list[str]
    ) -> tuple[dict, list[dict]]:
        encoding, parts = Encoding(self.user_config), []
        defaults = dict(
            label_map=None, reduce_zero_label=False, ignore_index=IGNORE, img_suffix='.jpg', seg_map_suffix='.png'
        )
        settings = {name: value for name, value in encoding.settings.items() if value != defaults[name]}
        if ignored := self.user_config.names('ignore_classes'):
            settings.update(ignore_classes=ignored)
        context = Context(
            ClassNames(classes, ignored, self.user_config.chosen_classes(classes).groups), split=given.split
        )
        for labels, images in paired(given.paths, given.image_folders, context, for_segmentor=True):
            config = dict(
                type='LabelledMasks',
                labels=labels,
                **(dict(images=images) if images else {}),
                metainfo=dict(classes=tuple(classes)),
                **settings | _ignored_value(self.user_config, classes),
                test_mode=True,
                pipeline=encoding.pipeline,
            )
            config = self.completed(config, given)
            dataset = self.user_config.open(config, 'labelled')
            notes += dataset.notes
            if loader := _own_loader(dataset, encoding, classes):
                config['pipeline'] = _replace_label_transforms([encoding.pipeline], [loader])[0]
            else:
                _check_values(labels, dataset, encoding.table(), self.stored_numbers(classes))
            parts.append(config)
        return self.scoring(dict(type='ConcatDataset', datasets=parts) if parts[1:] else parts[0], metrics, notes)

    def training_pipelines(self, leaf: dict, pipelines: list[list[dict]]) -> list[list[dict]]:
        """The masks are read as they are for scoring, even if the source's are stored in another way."""
        own = _label_transforms(leaf['pipeline'])
        same = own == _label_transforms([transform for transforms in pipelines for transform in transforms])
        return pipelines if same else _replace_label_transforms(pipelines, own)

    def with_random_tile(self, pipeline: list[dict], side: int) -> list[dict]:
        after = transform_roles(pipeline).index('labels') + 1
        return [*pipeline[:after], dict(type='RandomCrop', crop_size=(side, side)), *pipeline[after:]]

    def stored_numbers(self, classes: list[str]) -> list[int]:
        """The inverse of reading a mask. Of several values for a class: its own number, else 255, else the lowest."""
        encoding = Encoding(self.user_config)
        if len(classes) > IGNORE:  # 16-bit masks, of which mmseg's own loader would keep the lower 8 bits
            return [label + bool(encoding.settings['reduce_zero_label']) for label in range(len(classes))]
        table = encoding.table()
        return [
            next((value for value in (label, 255, *range(256)) if table[value] == label), label)
            for label in range(len(classes))
        ]

    def trial_prediction(self, sample: SegDataSample) -> dict:
        if 'gt_sem_seg' not in sample:
            raise InputError('its pipeline loads no labels')
        return dict(sample.to_dict(), pred_sem_seg=dict(data=sample.gt_sem_seg.data * 0))
