"""COCO files whose classes are matched by name, whatever their order and ids."""

import contextlib
import json
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mmdet.datasets import CocoDataset
from mmdet.datasets.api_wrappers import COCO
from mmdet.evaluation import CocoMetric
from mmdet.registry import DATASETS, METRICS

from ...data.cache import cached
from ...data.names import ClassNames
from ...errors import InputError

FIELDS = dict(images=('id', 'file_name'), categories=('id', 'name'), annotations=('image_id', 'category_id', 'bbox'))


def _load(path: str) -> dict:
    try:
        content = json.loads(Path(path).read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f'{path} cannot be read as a COCO file: {error}') from error
    if not isinstance(content, dict) or not {'images', 'categories'} <= set(content):
        raise InputError(f"{path} is not a COCO file: it needs 'images' and 'categories'.")
    content['annotations'] = content.get('annotations') or []
    for part in FIELDS:
        if not isinstance(content[part], list) or not all(isinstance(item, dict) for item in content[part]):
            raise InputError(f'{path}: {part!r} is not a list of objects.')
    return content


def _number(item: dict, field: str, where: str) -> float:
    """0 for a field that is missing."""
    try:
        if math.isfinite(value := float(item.get(field) or 0)):
            return value
    except (TypeError, ValueError):
        pass
    raise InputError(f'{where} has the {field} {item[field]!r}, which is not a number.')


def _box(item: dict, path: str) -> list[float]:
    with contextlib.suppress(TypeError, ValueError):
        if len(box := list(map(float, item['bbox']))) == 4 and all(map(math.isfinite, box)):
            return box
    raise InputError(f'{path}: annotation {item.get("id")} has the bbox {item["bbox"]}, not 4 numbers.')


def read_coco(path: str) -> dict:
    """The file's content, with numbers for sizes (0 where it gives none), boxes and areas, and '/' in file names."""
    content = _load(path)
    for part, fields in FIELDS.items():
        for index, item in enumerate(content[part]):
            if missing := [name for name in fields if item.get(name) is None]:
                raise InputError(f'{path}: {part}[{index}] has no {missing[0]!r}.')
    for index, image in enumerate(content['images']):
        image.update({side: int(_number(image, side, f'{path}: images[{index}]')) for side in ('width', 'height')})
        image['file_name'] = str(image['file_name']).replace('\\', '/')
    for item in content['annotations']:
        box, where = _box(item, path), f'{path}: annotation {item.get("id")}'
        area = item.get('area') if isinstance(item.get('area'), int | float) else 0
        item.update(bbox=box, area=area or box[2] * box[3], iscrowd=int(_number(item, 'iscrowd', where)))
    return content


def stock_objection(path: str) -> str:
    """The first entry that is not as mmdet's own reader needs it, if there is one."""
    content = _load(path)
    for part, fields in (('images', ('width', 'height')), ('annotations', ('area',))):
        for index, item in enumerate(content[part]):
            for name in fields:
                if not isinstance(item.get(name), int | float):
                    return f'{part}[{index}] has the {name} {item.get(name)!r}, which is not a number'
    return ''


class Survey(NamedTuple):
    """What a COCO file holds."""

    categories: list[dict]  # in the file's order: `id`, `name`, `supercategory`, and the number of `objects`
    orphans: int  # annotations of an image or a category that the file does not list


def survey(path: str) -> Survey:
    def answer(_: int) -> list:
        content = _load(path)
        images = {image.get('id') for image in content['images']}
        used = Counter(item.get('category_id') for item in content['annotations'] if item.get('image_id') in images)
        categories = [
            dict({key: item.get(key) for key in ('id', 'name', 'supercategory')}, objects=used[item.get('id')])
            for item in content['categories']
        ]
        return ['', categories, len(content['annotations']) - sum(item['objects'] for item in categories)]

    return Survey(*cached('coco survey', [path], answer)[0][1:])


def labelled_annotations(content: dict, names: ClassNames, path: str) -> list[dict]:
    """The annotations of the listed images and categories, with the model's class numbers as their `category_id`.

    A category that no annotation uses may have any name, as the parent category of many exports does.
    """
    given = {str(category['id']): category['name'] for category in content['categories']}
    images = {str(image['id']): image['id'] for image in content['images']}
    classes = set(names.classes)
    known = [number for number, name in given.items() if name in classes]
    labels: dict[str, int | None] = {}
    if [given[number] for number in known] == names.classes:  # then a name may be repeated
        labels = {number: label for label, number in enumerate(known)}
    annotations: list[dict] = []
    for item in content['annotations']:
        number, image = str(item['category_id']), str(item['image_id'])
        if number not in given or image not in images:
            continue
        if number not in labels:
            labels[number] = names.label(given[number], path)
        if labels[number] is not None:
            # Ids start at 1, because pycocotools takes a match with id 0 for no match.
            annotations.append(dict(item, id=len(annotations) + 1, image_id=images[image], category_id=labels[number]))
    return annotations


def renumbered(path: str, names: ClassNames) -> COCO:
    """The file's index, with the model's classes for categories: id 0 for the first, and so on."""
    content = read_coco(path)
    for place, image in enumerate(content['images']):
        if missing := [side for side in ('width', 'height') if not image[side]]:
            raise InputError(f'{path}: images[{place}] has no {missing[0]!r}.')
    index = COCO()
    index.dataset = dict(
        info={},
        images=content['images'],
        annotations=labelled_annotations(content, names, path),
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
    """`CocoMetric` that matches classes by name, and scores the images that it is given.

    Result files number the categories as the model does, from 0.

    Args:
        ann_file: without one, the labels are the samples' `instances`, as for `CocoMetric`.
        ignore_classes: names in `ann_file` to leave out.
    """

    _coco_api: COCO | None

    def __init__(self, ann_file: str | None = None, ignore_classes: Sequence[str] = (), **stock: Any) -> None:
        super().__init__(**stock)
        self.ann_file, self.ignore_classes = ann_file, ignore_classes

    def process(self, data_batch: dict, data_samples: Sequence[dict]) -> None:
        if self._coco_api is None and self.ann_file:
            self._coco_api = renumbered(self.ann_file, ClassNames(self.dataset_meta['classes'], self.ignore_classes))
        super().process(data_batch, data_samples)

    def compute_metrics(self, results: list) -> dict[str, float]:
        self.img_ids = [truth['img_id'] for truth, _ in results]
        return super().compute_metrics(results)
