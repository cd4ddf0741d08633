"""For Label Studio: the labelling interface, and tasks that carry the predictions."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree

import cv2
import numpy as np

from ...data.atomic import atomic_path, write_atomic
from ..drawing import hex_colour
from ..predictions import Boxes, Prediction
from ..wording import distinct
from .common import Add, Entry, json_array

TAGS = dict(rectanglelabels='RectangleLabels', polygonlabels='PolygonLabels', brushlabels='BrushLabels')
LONGEST_RUN = 2**16


def _bits(values: Any, width: int) -> np.ndarray:
    return (np.asarray(values)[..., None] >> np.arange(width - 1, -1, -1) & 1).astype(np.uint8)


def brush_rle(mask: np.ndarray) -> list[int]:
    """A mask in the brush's run-length code: a stream of bits, as bytes, for an RGBA image that is 255 in the mask.

    The header is the number of values (32 bits), the bits of a value less one (5), and those of four kinds of run
    length less one (4 each). A run is 1 for "repeated", its kind (2 bits), its length less one, and its value.
    """
    flat = mask.ravel()
    changes = 4 * (np.flatnonzero(flat[1:] != flat[:-1]) + 1)
    starts = np.union1d(changes, np.arange(0, 4 * flat.size, LONGEST_RUN))
    lengths = np.diff(starts, append=4 * flat.size)
    runs = _bits(0b111 << 24 | (lengths - 1) << 8 | 255 * flat[starts // 4].astype(np.int64), 27)
    header = [_bits(4 * flat.size, 32), _bits(7, 5), _bits([2, 3, 7, 15], 4)]
    return np.packbits(np.concatenate([part.ravel() for part in (*header, runs)])).tolist()


def _regions(found: Prediction, classes: int) -> Iterator[tuple[str, int, dict[str, Any]]]:
    """Each region's kind, class and shape. Coordinates are in percent of the image."""
    if not isinstance(found, Boxes):
        for label in np.flatnonzero(found.amounts(classes)).tolist():
            yield 'brushlabels', label, dict(format='rle', rle=brush_rle(found.labels == label))
        return
    percent = 100 / np.array(found.size[::-1])
    for index, label in enumerate(found.labels.tolist()):
        if found.masks is None:
            (left, top), (right, bottom) = (found.boxes[index].reshape(2, 2) * percent).tolist()
            yield 'rectanglelabels', label, dict(x=left, y=top, width=right - left, height=bottom - top, rotation=0)
            continue
        # Polygons rather than brush strokes, since those come back in a COCO export.
        outlines = cv2.findContours(found.masks[index].astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        points = cv2.approxPolyDP(max(outlines, key=cv2.contourArea), 1, True)[:, 0] + 0.5 if outlines else []
        if len(points) < 3:
            points = found.boxes[index][[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2)
        yield 'polygonlabels', label, dict(points=(points * percent).round(3).tolist())


def _interface(kind: str, classes: Sequence[str]) -> bytes:
    view = ElementTree.Element('View')
    ElementTree.SubElement(view, 'Image', name='image', value='$image', zoom='true')
    control = ElementTree.SubElement(view, TAGS[kind], name='label', toName='image')
    for label, name in enumerate(classes):
        ElementTree.SubElement(control, 'Label', value=name, background=hex_colour(label))
    ElementTree.indent(view)
    return ElementTree.tostring(view, 'utf-8') + b'\n'


@contextlib.contextmanager
def label_studio_writer(folder: Path, classes: Sequence[str], kind: str) -> Iterator[Add]:
    """`kind` is that of the regions, until a prediction shows that they are of another."""
    names = distinct(classes)

    def add(entry: Entry, found: Prediction) -> None:
        nonlocal kind
        common = dict(from_name='label', to_name='image', original_height=found.size[0], original_width=found.size[1])
        result = []
        for index, (kind, label, shape) in enumerate(_regions(found, len(names))):
            value = {**shape, kind: [names[label]]}
            result.append(dict(common, id=f'region{index}', type=kind, image_rotation=0, value=value))
        url = f'/data/local-files/?d={quote(os.fsencode(entry.served))}'
        append(dict(data=dict(image=url), predictions=[dict(model_version='mmda', result=result)]))

    with atomic_path(folder / 'tasks.json') as path, open(path, 'wb') as file, json_array(file) as append:
        yield add
    write_atomic(folder / 'interface.xml', _interface(kind, names))
