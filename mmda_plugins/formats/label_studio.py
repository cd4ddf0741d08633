"""Label Studio's JSON and JSON-MIN exports; and, for it to import, an interface and tasks that carry predictions."""

import base64
import contextlib
import io
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit
from xml.etree import ElementTree

import cv2
import numpy as np

from ..data.atomic import atomic_path, write_atomic
from ..data.images import EXTENSIONS
from ..data.names import some
from ..errors import InputError
from . import shapes
from .base import Context, ImageLabels, glance, has_key, load_json, reading
from .predictions import Boxes, LabelMap
from .shapes import Shape
from .writing import Add, Colour, Entry, json_array

NAME = "Label Studio's JSON"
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


def _brush_mask(code: Sequence[int], size: tuple[int, int]) -> np.ndarray:
    """The inverse of `brush_rle`. Label Studio also writes runs that start with 0, and then list each value."""
    bits = io.StringIO(''.join(f'{byte:08b}' for byte in code))

    def take(width: int) -> int:
        return int(bits.read(width), 2)

    total, word, widths = take(32), take(5) + 1, [take(4) + 1 for _ in range(4)]
    if total != 4 * shapes.canvas(size).size:
        raise ValueError(f'a brush region is not {size[0]}x{size[1]}, as its image is')
    values, start = np.zeros(total, np.uint8), 0
    while start < total:
        repeated, length = take(1), take(widths[take(2)]) + 1
        values[start : start + length] = take(word) if repeated else [take(word) for _ in range(length)]
        start += length
    return painted(values[3::4].reshape(size[::-1]))


def painted(opacity: np.ndarray) -> np.ndarray:
    """A stroke's edge fades out."""
    return opacity > opacity.max() / 2


def recognises(path: str, root: str) -> bool:
    content = glance(path, '.json')
    keys = ('completed_by', 'from_name', 'annotation_id', 'predictions')
    return bool(re.match(rb'[^\w"{]*\[', content)) and any(has_key(content, key) for key in keys)


def image_name(data: dict) -> str:
    """The path in a task's link to its image: an upload, a local file, or one in cloud storage."""
    for link in [data.get('image'), *data.values()]:
        if isinstance(link, str):
            parts = urlsplit(link)
            query = {
                key: unquote(value, errors='surrogateescape')
                for key, _, value in (item.partition('=') for item in parts.query.split('&'))
            }
            name = base64.urlsafe_b64decode(query['fileuri']).decode() if 'fileuri' in query else query.get('d')
            name = (name or unquote(parts.path, errors='surrogateescape')).replace('\\', '/')
            if name.lower().endswith(EXTENSIONS):
                return name
    raise ValueError('a task names no image')


def regions_of(result: list[dict]) -> list[dict]:
    """Each region's values and its image's size. A region's shape and its label may be two entries with one id."""
    regions: dict[Any, dict] = {}
    for index, item in enumerate(result):
        if 'original_width' in item:  # the others are about the whole image
            size = {side: item[side] for side in ('original_width', 'original_height')}
            regions.setdefault(item.get('id', index), size).update(item['value'])
    return list(regions.values())


def shape_of(label: int, region: dict) -> Shape | None:
    """Coordinates are in percent of the image. None for a point or a line."""
    size = int(region['original_width']), int(region['original_height'])
    scale, degrees = np.array(size) / 100, float(region.get('rotation') or 0)
    if 'rle' in region:
        return shapes.bitmap(label, _brush_mask(region['rle'], size))
    if 'points' in region:
        return shapes.polygon(label, (np.array(region['points'], float).reshape(-1, 2) * scale).round(6))
    if 'radiusX' in region:
        centre, radii = np.array([[region['x'], region['y']], [region['radiusX'], region['radiusY']]], float) * scale
        return shapes.ellipse(label, centre, radii, degrees)
    if 'height' in region:
        corner, sides = np.array([[region['x'], region['y']], [region['width'], region['height']]], float) * scale
        return shapes.rectangle(label, np.r_[corner, corner + sides].round(6).tolist(), degrees, corner)
    return None


def _submitted(tasks: list[dict], file: str, context: Context) -> Iterator[tuple[str, list[dict]]]:
    """Each labelled image with its regions. Predictions, drafts and skipped tasks are not labels."""
    versions: dict[str, list[tuple[tuple, list[dict]]]] = {}
    for task in tasks:
        own = versions.setdefault(image_name(task.get('data', task)), [])
        for item in task.get('annotations') or ():
            if not item.get('was_cancelled'):
                own.append(((bool(item.get('ground_truth')), item.get('updated_at') or ''), regions_of(item['result'])))
        if task.get('annotation_id'):  # JSON-MIN, which has a list of regions for each tool
            items = (item for value in task.values() if isinstance(value, list) for item in value)
            regions = [item for item in items if isinstance(item, dict) and 'original_width' in item]
            own.append(((False, task.get('updated_at') or ''), regions))
    if not any(versions.values()):
        raise InputError(f'{file} holds no submitted annotation. Submit each task in Label Studio, and export them.')
    if waiting := [name for name, own in versions.items() if not own]:
        context.notes.append(f'Not used, having no submitted annotation in {file}: {some(waiting)}.')
    if several := [name for name, own in versions.items() if own[1:]]:
        context.notes.append(f'Of several annotations, the ground truth or else the latest is used: {some(several)}.')
    return ((name, max(reversed(own), key=lambda version: version[0])[1]) for name, own in versions.items() if own)


def _read_task(file: str, image: str, regions: list[dict], context: Context) -> ImageLabels:
    found = ImageLabels(file, image)
    for region in regions:
        names = [name for key, value in region.items() if key.endswith('labels') for name in value]
        if len(names := [name for name in names if context.names.matches(name)] or names[:1]) != 1:
            raise InputError(f'{file}: a region of {image} has the labels {names}. It needs exactly one class.')
        found.size = int(region['original_width']), int(region['original_height'])
        if (shape := shape_of(0, region)) is None:
            context.pass_over('point, line or bitmask', names[0], file)
        elif (label := context.label(names[0], file)) is not None:
            found.shapes.append(replace(shape, label=label))
    return found


def read(files: Sequence[str], context: Context) -> Iterator[ImageLabels]:
    for file in files:
        with reading(file, NAME):
            for image, regions in _submitted(load_json(file), file, context):
                yield _read_task(file, image, regions, context)


def _brushes(found: LabelMap, classes: int) -> Iterator[tuple[str, int, dict[str, Any]]]:
    """Each region's kind, class and shape."""
    for label in np.flatnonzero(found.amounts(classes)).tolist():
        yield 'brushlabels', label, dict(format='rle', rle=brush_rle(found.labels == label))


def _objects(found: Boxes) -> Iterator[tuple[str, int, dict[str, Any]]]:
    percent = 100 / np.array(found.size[::-1])
    for index, label in enumerate(found.labels.tolist()):
        if found.masks is None:
            (left, top), (right, bottom) = (found.boxes[index].reshape(2, 2) * percent).tolist()
            yield 'rectanglelabels', label, dict(x=left, y=top, width=right - left, height=bottom - top, rotation=0)
            continue
        # Polygons rather than brush strokes, since those come back in a COCO export.
        left, top, pixels = found.masks[index]
        padded = np.pad(pixels, 1).view(np.uint8)
        outlines = cv2.findContours(padded, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=(left - 1, top - 1))[0]
        points = cv2.approxPolyDP(max(outlines, key=cv2.contourArea), 1, True)[:, 0] + 0.5 if outlines else []
        if len(points) < 3:
            points = found.boxes[index][[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2)
        yield 'polygonlabels', label, dict(points=(points * percent).round(3).tolist())


def _interface(kind: str, classes: Sequence[str], colours: Sequence[Colour]) -> bytes:
    view = ElementTree.Element('View')
    ElementTree.SubElement(view, 'Image', name='image', value='$image', zoom='true')
    control = ElementTree.SubElement(view, TAGS[kind], name='label', toName='image')
    for name, colour in zip(classes, colours, strict=True):
        ElementTree.SubElement(control, 'Label', value=name, background=f'#{bytes(colour).hex()}')
    ElementTree.indent(view)
    return ElementTree.tostring(view, 'utf-8') + b'\n'


@contextlib.contextmanager
def write(folder: Path, names: Sequence[str], colours: Sequence[Colour], kind: str) -> Iterator[Add]:
    """`kind` is that of the regions, until a prediction shows that they are of another."""

    def add(entry: Entry, found: Any) -> None:
        nonlocal kind
        common = dict(from_name='label', to_name='image', original_height=found.size[0], original_width=found.size[1])
        regions, result = _brushes(found, len(names)) if kind == 'brushlabels' else _objects(found), []
        for index, (kind, label, shape) in enumerate(regions):
            value = {**shape, kind: [names[label]]}
            result.append(dict(common, id=f'region{index}', type=kind, image_rotation=0, value=value))
        url = f'/data/local-files/?d={quote(os.fsencode(entry.served))}'
        append(dict(data=dict(image=url), predictions=[dict(model_version='mmda', result=result)]))

    with atomic_path(folder / 'tasks.json') as path, open(path, 'wb') as file, json_array(file) as append:
        yield add
    write_atomic(folder / 'interface.xml', _interface(kind, names, colours))
