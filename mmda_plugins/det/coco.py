"""COCO files whose classes are matched by name, whatever their order and ids."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmdet.datasets import CocoDataset
from mmdet.datasets.api_wrappers import COCO
from mmdet.evaluation import CocoMetric
from mmdet.registry import DATASETS, METRICS

from ..data.names import ClassNames
from ..errors import InputError

FIELDS = dict(
    images=('id', 'file_name', 'width', 'height'),
    categories=('id', 'name'),
    annotations=('image_id', 'category_id', 'bbox'),
)


def read_coco(path: str) -> dict:
    try:
        content = json.loads(Path(path).read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f'{path} cannot be read as a COCO file: {error}') from error
    if not isinstance(content, dict) or not {'images', 'categories'} <= set(content):
        raise InputError(f"{path} is not a COCO file: it needs 'images' and 'categories'.")
    content.setdefault('annotations', [])
    for part, fields in FIELDS.items():
        for index, item in enumerate(content[part]):
            if missing := [name for name in fields if item.get(name) is None]:
                raise InputError(f'{path}: {part}[{index}] has no {missing[0]!r}.')
    return content


def _box(item: dict, path: str) -> list[float]:
    try:
        left, top, width, height = map(float, item['bbox'])
    except (TypeError, ValueError) as error:
        raise InputError(f'{path}: annotation {item.get("id")} has the bbox {item["bbox"]}, not 4 numbers.') from error
    return [left, top, width, height]


def renumbered(path: str, names: ClassNames) -> COCO:
    """The file's index, with the model's classes for categories: id 0 for the first, and so on.

    A category that no annotation uses may have any name, as the parent category of many exports does.
    """
    content = read_coco(path)
    given = {category['id']: category['name'] for category in content['categories']}
    images = {image['id'] for image in content['images']}
    labels: dict[Any, int | None] = {}
    annotations: list[dict] = []
    for item in content['annotations']:
        if item['category_id'] not in given or item['image_id'] not in images:
            raise InputError(
                f'{path}: annotation {item.get("id")} is for category {item["category_id"]!r} and image '
                f'{item["image_id"]!r}, and the file does not list both.'
            )
        if item['category_id'] not in labels:
            labels[item['category_id']] = names.label(given[item['category_id']], path)
        if labels[item['category_id']] is not None:
            box = _box(item, path)
            # Ids start at 1, because pycocotools takes a match with id 0 for no match.
            annotations.append(
                {
                    'iscrowd': 0,
                    'area': box[2] * box[3],
                    **item,
                    'bbox': box,
                    'id': len(annotations) + 1,
                    'category_id': labels[item['category_id']],
                }
            )
    for image in content['images']:
        image['file_name'] = image['file_name'].replace('\\', '/')
    index = COCO()
    index.dataset = dict(
        info={},
        images=content['images'],
        annotations=annotations,
        categories=[dict(id=label, name=name) for label, name in enumerate(names.classes)],
    )
    index.createIndex()
    index.img_ann_map, index.cat_img_map = index.imgToAnns, index.catToImgs
    return index


@DATASETS.register_module()
class NamedCocoDataset(CocoDataset):
    """`CocoDataset` that numbers classes as `metainfo.classes` lists them, and refuses names it does not know.

    Args:
        ignore_classes: names in the file to leave out.
    """

    def __init__(self, *args: Any, ignore_classes: Sequence[str] = (), **kwargs: Any) -> None:
        self.ignore_classes = ignore_classes
        super().__init__(*args, **kwargs)

    def COCOAPI(self, path: str) -> COCO:
        return renumbered(path, ClassNames(self.metainfo['classes'], self.ignore_classes))


@METRICS.register_module()
class NamedCocoMetric(CocoMetric):
    """`CocoMetric` for a `NamedCocoDataset`. Result files number the categories as the model does, from 0.

    Args:
        ignore_classes: names in `ann_file` to leave out.
    """

    _coco_api: COCO | None

    def __init__(self, ann_file: str, ignore_classes: Sequence[str] = (), **stock: Any) -> None:
        super().__init__(**stock)
        self.ann_file, self.ignore_classes = ann_file, ignore_classes

    def process(self, data_batch: dict, data_samples: Sequence[dict]) -> None:
        if self._coco_api is None:
            self._coco_api = renumbered(self.ann_file, ClassNames(self.dataset_meta['classes'], self.ignore_classes))
        super().process(data_batch, data_samples)
