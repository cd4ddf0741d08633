"""Boxes and instance masks as a COCO file."""

import contextlib
import itertools
import json
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np

from ..predictions import Boxes
from .common import Add, Entry, json_array


def _shape(found: Boxes, index: int) -> dict[str, Any]:
    left, top, right, bottom = found.boxes[index].round(2).tolist()
    box = [left, top, round(right - left, 2), round(bottom - top, 2)]
    if found.masks is None:
        return dict(bbox=box, area=round(box[2] * box[3], 2), segmentation=[])
    from pycocotools import mask as rle  # it comes with mmdet

    encoded = rle.encode(np.asfortranarray(found.masks[index], np.uint8))
    return dict(bbox=box, area=int(rle.area(encoded)), segmentation={**encoded, 'counts': encoded['counts'].decode()})


@contextlib.contextmanager
def coco_writer(file: IO[bytes], classes: Sequence[str], category_ids: Sequence[int]) -> Iterator[Add]:
    images: list[dict] = []
    numbers = itertools.count(1)

    def add(entry: Entry, found: Boxes) -> None:
        images.append(dict(id=len(images) + 1, file_name=entry.name, width=found.size[1], height=found.size[0]))
        for index, (label, score) in enumerate(zip(found.labels, found.scores.tolist(), strict=True)):
            identity = dict(id=next(numbers), image_id=len(images), category_id=category_ids[label])
            append(dict(identity, **_shape(found, index), iscrowd=0, score=round(score, 4)))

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
    file.write(b'}\n')
