"""COCO's JSON, as its own data set has it and as CVAT, Label Studio and Roboflow export it."""

import contextlib
import itertools
import json
import math
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, NamedTuple
from urllib.parse import unquote

import cv2
import numpy as np
from pycocotools import mask as rle

from ..data.atomic import atomic_path
from ..data.cache import cached
from ..data.names import ClassNames, counted
from ..data.pairing import stem
from ..errors import InputError
from . import shapes
from .base import Context, ImageLabels, glance, has_key, load_json, reading
from .predictions import Boxes
from .shapes import Shape
from .writing import Add, Entry, json_array

NAME = 'COCO'
MARKS = ('images', 'file_name'), ('annotations', 'category_id')  # either will do: the file may be cut short
CVAT_LICENCES = [dict(name='', id=0, url='')]
FIELDS = dict(images=('id', 'file_name'), categories=('id', 'name'), annotations=('image_id', 'category_id', 'bbox'))


def _load(path: str) -> dict:
    try:
        content = load_json(path)
    except (OSError, ValueError) as error:
        raise InputError(f'{path} cannot be read as a COCO file: {error}') from error
    if not isinstance(content, dict) or not {'images', 'categories'} <= set(content):
        raise InputError(f"{path} is not a COCO file: it needs 'images' and 'categories'.")
    content['annotations'] = content.get('annotations') or []
    for part in FIELDS:
        if not isinstance(content[part], list) or not all(isinstance(item, dict) for item in content[part]):
            raise InputError(f'{path}: {part!r} is not a list of objects.')
    return content


def _shared_id(content: dict) -> str:
    """Two images or categories with one id, as after joining two files, if there are any."""
    for part, field in (('images', 'file_name'), ('categories', 'name')):
        names: dict[str, Any] = {}
        for item in content[part]:
            if 'id' in item and (first := names.setdefault(str(item['id']), item.get(field))) != item.get(field):
                return f'the {part} {first!r} and {item.get(field)!r} share the id {item["id"]!r}'
    return ''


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
    if shared := _shared_id(content):
        raise InputError(f'{path}: {shared}.')
    for item in content['annotations']:
        with reading(path, NAME):
            if not item.get('bbox') and (outline := _outline(0, item)):
                left, top, right, bottom = outline.box
                item['bbox'] = [left, top, right - left, bottom - top]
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


def entry_that_mmdet_refuses(path: str) -> str:
    """The first entry that is not as mmdet's own reader needs it, if there is one."""
    content = _load(path)
    for part, fields in (('images', ('width', 'height')), ('annotations', ('area',))):
        for index, item in enumerate(content[part]):
            for name in fields:
                if not isinstance(item.get(name), int | float):
                    return f'{part}[{index}] has the {name} {item.get(name)!r}, which is not a number'
    return ''


class Contents(NamedTuple):
    """What a COCO file holds."""

    categories: list[dict]  # in the file's order: `id`, `name`, `supercategory`, and the number of `objects`
    orphans: int  # annotations of an image or a category that the file does not list
    shared_id: str  # which two entries have one id; empty if none do


def contents(path: str) -> Contents:
    def answer(_: int) -> list:
        content = _load(path)
        images = {image.get('id') for image in content['images']}
        used = Counter(item.get('category_id') for item in content['annotations'] if item.get('image_id') in images)
        categories = [
            dict({key: item.get(key) for key in ('id', 'name', 'supercategory')}, objects=used[item.get('id')])
            for item in content['categories']
        ]
        orphans = len(content['annotations']) - sum(item['objects'] for item in categories)
        return ['', categories, orphans, _shared_id(content)]

    return Contents(*cached('coco contents', [path], answer)[0][1:])


def labelled_annotations(content: dict, names: ClassNames, label_of: Callable[[str], int | None]) -> list[dict]:
    """The annotations of the listed images and categories, each with the model's class number as its `label`.

    That is what `label_of` gives for its name, and may be None. A category that no annotation uses may have any name,
    as the parent category of many exports does. If the file has the model's order, a name may even be repeated.
    """
    given = {str(category['id']): category['name'] for category in content['categories']}
    images = {str(image['id']): image['id'] for image in content['images']}
    known = [number for number, name in given.items() if name in names.classes]
    in_order = [given[number] for number in known] == names.classes
    labels = {number: label for label, number in enumerate(known)} if in_order else {}
    annotations = []
    for item in content['annotations']:
        number, image = str(item['category_id']), str(item['image_id'])
        if number in given and image in images:
            label = labels[number] if number in labels else label_of(given[number])
            annotations.append(dict(item, image_id=images[image], label=label))
    return annotations


def recognises(path: str, root: str) -> bool:
    content = glance(path, '.json')
    return any(all(has_key(content, key) for key in keys) for keys in MARKS)


def _outline(label: int, item: dict) -> Shape | None:
    """An annotation's segmentation, if it has one."""
    given = item.get('segmentation')
    if not isinstance(given, dict):
        parts = [given] if given and not isinstance(given[0], list) else given or []
        outline = shapes.polygon(label, *parts)
        return outline if outline.region else None
    height, width = shapes.canvas(given['size'][::-1]).shape
    if isinstance(given['counts'], str):
        return shapes.run_lengths(label, given)
    if sum(given['counts']) != height * width or min(given['counts']) < 0:
        raise ValueError(f'the run lengths of annotation {item.get("id")} do not add up to {width}x{height}')
    return shapes.run_lengths(label, rle.frPyObjects(given, height, width))


def _shape(label: int, item: dict, size: tuple[int, int], content: dict) -> Shape:
    left, top, width, height = item['bbox']
    attributes = item['attributes'] if isinstance(item.get('attributes'), dict) else {}
    box = shapes.rectangle(label, [left, top, left + width, top + height], float(attributes.get('rotation') or 0))
    outline, by_label_studio = _outline(label, item), content['info'].get('contributor') == 'Label Studio Converter'
    if outline is None:
        outline = box
    elif isinstance(outline.region, dict):
        if all(size) and outline.region['size'] != [size[1], size[0]]:
            raise ValueError(f'the mask of annotation {item.get("id")} is not {size[0]}x{size[1]}, as its image is')
    elif by_label_studio and all(value.is_integer() for part in outline.region for value in part):
        contours = [np.array(part, np.int32).reshape(-1, 2) for part in outline.region]  # a brush's outermost pixels
        outline = shapes.bitmap(label, cv2.fillPoly(shapes.canvas(size), contours, 1))
    crowd = bool(item['iscrowd'])
    if 'occluded' in attributes or content.get('licenses') == CVAT_LICENCES:  # CVAT calls every mask a crowd
        crowd = str(attributes.get('is_crowd')).lower() == 'true'
    # COCO has no layers, and a polygon no holes, so a shape that lies within another must be on top.
    return replace(outline, box=box.box if box.short_side else outline.box, crowd=crowd, layer=-outline.box_area)


def _fingerprint(annotations: Iterable[dict]) -> int:
    """Of one image's annotations. It is written beside predictions, to tell later whether they were corrected."""
    parts = [[item['category_id'], item['bbox'], item.get('segmentation')] for item in annotations]
    return zlib.crc32(json.dumps(parts, sort_keys=True).encode())


def _read(file: str, context: Context) -> Iterator[ImageLabels]:
    content = read_coco(file)
    if not content['images']:
        raise InputError(f'{file} lists no images.')
    content['info'] = content['info'] if isinstance(content.get('info'), dict) else {}
    listed = context.listed(category['name'] for category in content['categories'])
    annotations: dict[str, list[dict]] = {str(image['id']): [] for image in content['images']}
    for item in labelled_annotations(content, context.names, lambda name: context.label(name, file)):
        annotations[str(item['image_id'])].append(item)
    if orphans := len(content['annotations']) - sum(map(len, annotations.values())):
        context.notes.append(f'Left out of {file}: {counted(orphans, "annotation")} of an unlisted image or category.')
    for image in content['images']:
        name, size, items = image['file_name'], (image['width'], image['height']), annotations[str(image['id'])]
        found = ImageLabels(file, name, [stem(name), unquote(stem(name))], size, listed=listed)
        found.predicted = content.get('predictions', {}).get(str(image['id'])) == _fingerprint(items)
        found.shapes = [_shape(item['label'], item, size, content) for item in items if item['label'] is not None]
        yield found


def read(files: Sequence[str], context: Context) -> Iterator[ImageLabels]:
    for file in files:
        with reading(file, NAME):
            yield from _read(file, context)


def _geometry(found: Boxes, index: int) -> dict[str, Any]:
    left, top, right, bottom = found.boxes[index].round(2).tolist()
    box = [left, top, round(right - left, 2), round(bottom - top, 2)]
    if found.masks is None:
        return dict(bbox=box, area=round(box[2] * box[3], 2), segmentation=[])
    mask = found.masks[index]
    return dict(bbox=box, area=int(mask.pixels.sum()), segmentation=mask.run_lengths(found.size))


@contextlib.contextmanager
def write(file: IO[bytes], classes: Sequence[str], category_ids: Sequence[int]) -> Iterator[Add]:
    images: list[dict] = []
    numbers, fingerprints = itertools.count(1), dict[int, int]()

    def add(entry: Entry, found: Boxes) -> None:
        images.append(dict(id=len(images) + 1, file_name=entry.name, width=found.size[1], height=found.size[0]))
        annotations = []
        for index, (label, score) in enumerate(zip(found.labels, found.scores.tolist(), strict=True)):
            identity = dict(id=next(numbers), image_id=len(images), category_id=category_ids[label])
            annotations.append(dict(identity, **_geometry(found, index), iscrowd=0, score=round(score, 4)))
            append(annotations[-1])
        fingerprints[len(images)] = _fingerprint(annotations)

    categories = [dict(id=id_, name=name, supercategory='') for id_, name in zip(category_ids, classes, strict=True)]
    info = dict(description='Model-labelled by mmda-plugins')
    file.write(f'{{"info": {json.dumps(info)}, "licenses": [],\n"categories": {json.dumps(categories)},\n'.encode())
    file.write(b'"annotations": ')
    with json_array(file) as append:
        yield add
    file.write(b',\n"images": ')
    with json_array(file) as append:
        for image in images:
            append(image)
    file.write(f',\n"predictions": {json.dumps(fingerprints)}}}\n'.encode())


@contextlib.contextmanager
def write_file(path: Path, classes: Sequence[str], category_ids: Sequence[int]) -> Iterator[Add]:
    with atomic_path(path) as partial, partial.open('wb') as file, write(file, classes, category_ids) as add:
        yield add
