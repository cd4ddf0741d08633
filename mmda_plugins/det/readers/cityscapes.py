"""Boxes for Cityscapes and Foggy Cityscapes, straight from the official instance files."""

import os
from collections.abc import Sequence
from typing import Any

from mmdet.datasets import BaseDetDataset, CityscapesDataset
from mmdet.registry import DATASETS

from ...data.image_info import image_infos
from ...data.images import list_images
from ...data.names import ClassNames
from ...errors import raise_if_any

LABEL_IDS = {24: 'person', 25: 'rider', 26: 'car', 27: 'truck', 28: 'bus', 31: 'train', 32: 'motorcycle', 33: 'bicycle'}


@DATASETS.register_module()
class CityscapesBoxesDataset(BaseDetDataset):
    """The tight box of each instance in `*_gtFine_instanceIds.png`. A crowd region becomes an ignored box.

    `data_prefix` is `dict(img='leftImg8bit/train', instances='gtFine/train')`, or the like.

    Args:
        fog: for Foggy Cityscapes, the levels to use, from 0.005, 0.01 and 0.02.
        ignore_classes: those of the eight classes that `metainfo` leaves out.

    Example:
        dict(type='CityscapesBoxesDataset', data_root='data/cityscapes', fog=[0.02], pipeline=...,
             data_prefix=dict(img='leftImg8bit_foggy/val', instances='gtFine/val'))
    """

    METAINFO = CityscapesDataset.METAINFO

    def __init__(self, fog: Sequence[float] = (), ignore_classes: Sequence[str] = (), **kwargs: Any) -> None:
        self.suffixes = [f'_leftImg8bit_foggy_beta_{level}.png' for level in fog] or ['_leftImg8bit.png']
        self.ignore_classes = ignore_classes
        super().__init__(**kwargs)

    def load_data_list(self) -> list[dict]:
        names = ClassNames(self.metainfo['classes'], self.ignore_classes)
        labels = {value: names.label(name, 'Cityscapes') for value, name in LABEL_IDS.items()}
        folder = self.data_prefix['img']
        files = {
            name: os.path.join(self.data_prefix['instances'], name.removesuffix(suffix) + '_gtFine_instanceIds.png')
            for name in list_images(folder)
            for suffix in self.suffixes
            if name.endswith(suffix)
        }
        info = dict(zip(files, image_infos(files.values(), 'instances'), strict=True))
        raise_if_any(
            'Some instance files cannot be used',
            (f'{files[name]} {fact.problem}' for name, fact in info.items() if fact.problem),
        )
        found = []
        for index, (name, fact) in enumerate(info.items()):
            # An instance's value is its label id times 1000, plus its number; a crowd's is the label id itself.
            objects = [
                dict(bbox=box, bbox_label=label, ignore_flag=int(value < 1000))
                for value, *box in fact.values or ()
                if (label := labels.get(value // 1000 or value)) is not None
            ]
            found.append(
                dict(
                    img_id=index,
                    img_path=os.path.join(folder, name),
                    width=fact.width,
                    height=fact.height,
                    instances=objects,
                )
            )
        return found

    def filter_data(self) -> list[dict]:
        if self.test_mode or not (self.filter_cfg or {}).get('filter_empty_gt'):
            return self.data_list
        return [record for record in self.data_list if not all(item['ignore_flag'] for item in record['instances'])]
