"""Labelled data sets for segmentation."""

import logging
import os
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.logging import print_log
from mmseg.datasets import BaseSegDataset, CityscapesDataset
from mmseg.registry import DATASETS, TRANSFORMS

from ...data.image_info import image_infos
from ...data.images import list_images
from ...data.labels import IGNORE
from ...errors import raise_if_any

# Stored values, by Cityscapes' class names.
GTA5_IDS = dict(
    zip(
        CityscapesDataset.METAINFO['classes'],
        (7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33),
        strict=True,
    )
)
SYNTHIA_IDS = {
    'road': 3,
    'sidewalk': 4,
    'building': 2,
    'wall': 21,
    'fence': 5,
    'pole': 7,
    'traffic light': 15,
    'traffic sign': 9,
    'vegetation': 6,
    'sky': 1,
    'person': 10,
    'rider': 17,
    'car': 8,
    'bus': 19,
    'motorcycle': 12,
    'bicycle': 11,
}


@DATASETS.register_module()
class MaskFolder(BaseSegDataset):
    """Images of any extension in `images/`, each with a PNG mask of the same name and subfolder in `labels/`.

    Args:
        data_prefix: `dict(img_path=..., seg_map_path=...)` names other folders.

    Example:
        dict(type='MaskFolder', data_root='data/day', metainfo=dict(classes=('road', 'car')), pipeline=...)
    """

    def __init__(self, data_prefix: dict | None = None, **kwargs: Any) -> None:
        super().__init__(data_prefix=data_prefix or dict(img_path='images', seg_map_path='labels'), **kwargs)

    def mask_name(self, image_name: str) -> str:
        return os.path.splitext(image_name)[0] + self.seg_map_suffix

    def load_data_list(self) -> list[dict]:
        images, labels = self.data_prefix['img_path'], self.data_prefix['seg_map_path']
        masks = {name.casefold(): name for name in list_images(labels)}
        masks.update({name: name for name in masks.values()})
        wanted = {name: self.mask_name(name) for name in list_images(images)}
        found = {name: masks.get(mask) or masks.get(mask.casefold()) for name, mask in wanted.items()}
        raise_if_any(
            'Some images have no mask',
            (
                f'{os.path.join(images, name)} needs {os.path.join(labels, wanted[name])}'
                for name in wanted
                if not found[name]
            ),
        )
        return [
            dict(
                img_path=os.path.join(images, name),
                seg_map_path=os.path.join(labels, str(mask)),
                seg_fields=[],
                label_map=self.label_map,
                reduce_zero_label=self.reduce_zero_label,
            )
            for name, mask in found.items()
        ]


class _StreetScenes(MaskFolder):
    """Masks in a data set's own numbering, read as Cityscapes' 19 classes, or those that `metainfo` keeps."""

    METAINFO = CityscapesDataset.METAINFO
    IDS: dict[str, int]
    LAST_ID: int  # values up to this that are no class are ignored; any beyond it are an error

    def __init__(self, lazy_init: bool = False, **kwargs: Any) -> None:
        super().__init__(lazy_init=True, **kwargs)
        classes = self.metainfo['classes']
        self.label_map = {
            **dict.fromkeys(range(self.LAST_ID + 1), IGNORE),
            **{value: classes.index(name) for name, value in self.IDS.items() if name in classes},
        }
        if not lazy_init:
            self.full_init()


@DATASETS.register_module()
class CityscapesIdsDataset(_StreetScenes):
    """Cityscapes as downloaded: `*_gtFine_labelIds.png` is read directly, with no conversion step.

    Example:
        dict(type='CityscapesIdsDataset', data_root='data/cityscapes', pipeline=...,
             data_prefix=dict(img_path='leftImg8bit/val', seg_map_path='gtFine/val'))
    """

    IDS, LAST_ID = GTA5_IDS, 33

    def mask_name(self, image_name: str) -> str:
        return image_name.replace('_leftImg8bit.png', '_gtFine_labelIds.png')


@DATASETS.register_module()
class GTA5Dataset(_StreetScenes):
    """GTA5's palette labels. Frames whose label has another size than the image are left out, and logged.

    Example:
        dict(type='GTA5Dataset', data_root='data/gta5', pipeline=...)
    """

    IDS, LAST_ID = GTA5_IDS, 34

    def load_data_list(self) -> list[dict]:
        frames = super().load_data_list()
        images = image_infos(frame['img_path'] for frame in frames)
        masks = image_infos((frame['seg_map_path'] for frame in frames), 'mask')
        kept = [
            frame
            for frame, image, mask in zip(frames, images, masks, strict=True)
            if image.problem or mask.problem or (image.width, image.height) == (mask.width, mask.height)
        ]
        if len(kept) < len(frames):
            print_log(
                f'GTA5: left out {len(frames) - len(kept)} frames whose label differs in size from the image.',
                logger='current',
                level=logging.WARNING,
            )
        return kept


@DATASETS.register_module()
class SynthiaDataset(_StreetScenes):
    """SYNTHIA-RAND-CITYSCAPES. Its 16-bit labels need `LoadSynthiaAnnotations` in the pipeline.

    Example:
        dict(type='SynthiaDataset', data_root='data/synthia/RAND_CITYSCAPES', pipeline=...,
             data_prefix=dict(img_path='RGB', seg_map_path='GT/LABELS'))
    """

    IDS, LAST_ID = SYNTHIA_IDS, 22


@TRANSFORMS.register_module()
class LoadSynthiaAnnotations(BaseTransform):
    """In place of `LoadAnnotations`, which would cut the labels to their top 8 bits: all zeros.

    Example:
        pipeline=[dict(type='LoadImageFromFile'), dict(type='LoadSynthiaAnnotations'), dict(type='PackSegInputs')]
    """

    def transform(self, results: dict) -> dict:
        table = np.full(2**16, IGNORE, np.uint8)
        table[list(results['label_map'])] = list(results['label_map'].values())
        stored = cv2.imdecode(np.fromfile(results['seg_map_path'], np.uint8), cv2.IMREAD_UNCHANGED)
        if np.ndim(stored) != 3:
            raise ValueError('SYNTHIA keeps its classes in the red channel of a colour image')
        return dict(results, gt_seg_map=table[stored[..., 2]], seg_fields=['gt_seg_map'])
