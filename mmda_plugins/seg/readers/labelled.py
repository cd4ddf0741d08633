"""The masks or outlines that people have after labelling a few images, in whichever format their tool saved them."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform
from mmseg.datasets import BaseSegDataset
from mmseg.registry import DATASETS, TRANSFORMS

from ...data.chosen_classes import ChosenClasses
from ...data.labels import IGNORE
from ...data.names import ClassNames, counted, is_background
from ...errors import InputError
from ...formats import masks, shapes
from ...formats.base import Context, ImageLabels, Legend
from ...formats.label_set import read_labels


def _ending(suffix: str) -> str:
    """Without its extension."""
    return os.path.splitext(f'_{suffix}')[0][1:]


def _background(found: Sequence[ImageLabels], classes: Sequence[str]) -> int:
    """The class of unpainted pixels: the one called background, else the first if nothing is painted with it."""
    painted = {shape.label for labels in found for shape in labels.shapes}
    painted.update(label for labels in found if labels.is_mask for label in labels.listed or ())
    return next((label for label, name in enumerate(classes) if is_background(name)), IGNORE if 0 in painted else 0)


@DATASETS.register_module()
class LabelledMasks(BaseSegDataset):
    """Images that are labelled in any format of docs/data.md. Those without labels are left out.

    Masks are loaded by `LoadAnnotations` or `LoadColourMask`, and outlines by `LoadShapeMask`. Besides mmseg's own, a
    record has `label_set`, `unlisted` (the classes that its labels say nothing about), and `background` (the class
    that pixels of those are labelled as).

    Args:
        labels: a file, an archive or a folder of labels.
        images: the folder of the images, if they are elsewhere.
        label_map: from stored values to class numbers, as mmseg's data sets give it to `LoadAnnotations`.
        ignore_classes, image_folders, split: as for `LabelledBoxes`.
        groups: the classes that were labelled, by name, with their numbers. All others are then the background.
        img_suffix, seg_map_suffix: what the two names may end in beyond what they share, as in '_manual1.png'.

    Example:
        dict(type='LabelledMasks', labels='export.zip', images='images/', metainfo=dict(classes=...), pipeline=...)
    """

    def __init__(
        self,
        labels: str,
        images: str | None = None,
        label_map: Mapping[int, int] | None = None,
        ignore_classes: Sequence[str] = (),
        image_folders: Sequence[str] = (),
        split: str = 'train',
        groups: Mapping[str, list[int]] | None = None,
        lazy_init: bool = False,
        **kwargs: Any,
    ) -> None:
        folders = dict(img_path=images or labels, seg_map_path=labels)
        super().__init__(data_prefix=folders, serialize_data=False, lazy_init=True, **kwargs)
        self.labels, self.images, self.label_map = labels, images, label_map and dict(label_map)
        self.ignore_classes, self.image_folders, self.split = ignore_classes, image_folders, split
        self.groups, self.others = dict(groups or {}), []
        if groups:
            self.others = ChosenClasses(list(self.metainfo['classes']), list(groups), list(groups.values())).others
        self.notes: list[str] = []
        self.legend: Legend | None = None  # of the masks, in class numbers
        if not lazy_init:
            self.full_init()

    def _number(self, label: int) -> int:
        return {shapes.UNPAINTED: self.background, shapes.VOID: IGNORE}.get(label, label)

    def _check_legends(self, found: Sequence[ImageLabels]) -> None:
        first = found[0].legend
        for labels in found:
            if (labels.legend and labels.legend[1:3]) != (first and first[1:3]):
                raise InputError(f'{found[0].file} and {labels.file} have other legends. Name each folder by itself.')
        if first:
            colours = {colour: self._number(label) for colour, label in first.colours.items()}
            self.legend = Legend(first.file, colours, {key: self._number(one) for key, one in first.values.items()})

    def _check_shapes(self, found: Sequence[ImageLabels]) -> None:
        is_box = [shape.is_box for labels in found for shape in labels.shapes]
        if is_box and all(is_box):
            raise InputError(f'{self.labels} holds only boxes. A segmentor needs polygons, brush strokes or masks.')
        if any(is_box):
            self.notes.append(f'Filled as they were drawn: {counted(sum(is_box), "rectangle")} of {self.labels}.')

    def _record(self, labels: ImageLabels) -> dict:
        unlisted = [
            label
            for label in labels.unlisted(len(self.metainfo['classes']))
            if label not in (self.background, *self.others)
        ]
        record: dict = dict(img_path=labels.image, seg_fields=[], label_path=labels.file, label_set=self.labels)
        record.update(unlisted=unlisted, background=self.background, predicted=labels.predicted)
        if labels.is_mask:
            return dict(
                record, seg_map_path=labels.file, label_map=self.label_map, reduce_zero_label=self.reduce_zero_label
            )
        layers = sorted(labels.shapes, key=lambda shape: shape.layer)
        return dict(record, seg_size=labels.size, seg_shapes=[(self._number(one.label), one.region) for one in layers])

    def load_data_list(self) -> list[dict]:
        classes = self.metainfo['classes']
        context = Context(ClassNames(classes, self.ignore_classes, self.groups), split=self.split)
        context.mask_suffix, context.image_suffix = _ending(self.seg_map_suffix), _ending(self.img_suffix)
        label_set = read_labels(self.labels, self.images, self.image_folders, context, for_segmentor=True)
        self.notes = label_set.notes
        self.background = _background(label_set.images, classes)
        if self.others and self.background in (IGNORE, *self.others):
            self.background = self.others[0]
        self._check_legends(label_set.images)
        self._check_shapes(label_set.images)
        has_unpainted = self.legend or not label_set.images[0].is_mask
        if has_unpainted and not self.others and not any(map(is_background, classes)):
            fate = 'ignored' if self.background == IGNORE else f'taken as {classes[self.background]!r}'
            self.notes.append(f'The pixels that {self.labels} leaves as background are {fate}.')
        return [self._record(labels) for labels in label_set.images]


@TRANSFORMS.register_module()
class LoadShapeMask(BaseTransform):
    """In place of `LoadAnnotations`, for the polygons and run-length masks that `LabelledMasks` has read.

    Example:
        pipeline=[dict(type='LoadImageFromFile'), dict(type='LoadShapeMask'), dict(type='PackSegInputs')]
    """

    def transform(self, results: dict) -> dict:
        regions, size = results.pop('seg_shapes'), results['seg_size']
        labels = shapes.canvas(size) + np.uint8(results['background'])
        for label, region in regions:
            labels[shapes.pixels(region, size)] = label
        return dict(results, gt_seg_map=labels, seg_fields=['gt_seg_map'])


@TRANSFORMS.register_module()
class LoadColourMask(BaseTransform):
    """In place of `LoadAnnotations`, for masks that are saved in colour, or whose numbers are a labelling tool's own.

    Args:
        colours: (red, green, blue, class number) rows.
        values: the class number of each grey value, or of each palette index if a colour is not among `colours`.
            None stands for a value that is no class.

    Example:
        dict(type='LoadColourMask', colours=[(0, 0, 0, 0), (255, 0, 0, 1)])
    """

    def __init__(self, colours: Sequence[Sequence[int]] = (), values: Sequence[int | None] = ()) -> None:
        self.colours = {tuple(colour): label for *colour, label in colours}
        self.values = {value: label for value, label in enumerate(values) if label is not None}

    def transform(self, results: dict) -> dict:
        labels = masks.decode(results['seg_map_path'], self.colours, self.values)
        return dict(results, gt_seg_map=labels.astype(np.uint8), seg_fields=['gt_seg_map'])
