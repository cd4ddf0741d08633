"""The JSON file that labelme, AnyLabeling and X-AnyLabeling save for each image."""

import base64
import io
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from ..data.pairing import stem
from . import shapes
from .base import Context, ImageLabels, glance, has_key, load_json, reading
from .shapes import Shape

NAME = "labelme's JSON"
WITH_AREA = ('polygon', 'quadrilateral', 'rectangle', 'rotation', 'oriented_rectangle', 'circle', 'mask')


def recognises(path: str, root: str) -> bool:
    content = glance(path, '.json')
    return has_key(content, 'shapes') and (has_key(content, 'imagePath') or has_key(content, 'version'))


def _shape(label: int, kind: str, item: dict, size: tuple[int, int]) -> Shape:
    points = np.array(item['points'], float)
    if kind == 'circle':  # its centre, and a point on it
        return shapes.ellipse(label, points[0], np.hypot(*(points[1] - points[0])))
    if kind == 'mask':  # a PNG file of the box that the points span
        part = np.array(Image.open(io.BytesIO(base64.b64decode(item['mask']))).convert('L')) > 0
        left, top = points.min(0).astype(int).tolist()
        return shapes.patch(label, part, left, top, size)
    if kind == 'rectangle':  # two corners, or X-AnyLabeling's four
        return shapes.rectangle(label, [*points.min(0), *points.max(0)])
    return replace(shapes.polygon(label, points), is_box=kind in ('rotation', 'oriented_rectangle'))


def _read(file: str, context: Context) -> ImageLabels:
    content, grouped = load_json(file), []
    size = int(content.get('imageWidth') or 0), int(content.get('imageHeight') or 0)
    for item in content['shapes']:
        kind = item.get('shape_type') or 'polygon'
        if kind not in WITH_AREA:
            context.pass_over(kind, item['label'], file)
        elif (label := context.label(item['label'], file)) is not None:
            shape = replace(_shape(label, kind, item, size), crowd=bool(item.get('difficult')))
            grouped.append((item.get('group_id'), shape))
    named = (content.get('imagePath') or '').replace('\\', '/')
    # The tools save a.json for a.jpg. Where both were renamed since, `imagePath` still has the old name.
    image = os.path.normpath(os.path.join(os.path.dirname(file), named)) if stem(named) == stem(file) else file
    return ImageLabels(file, image, [stem(file), stem(named)], size, shapes.joined(grouped, size))


def read(files: Sequence[str], context: Context) -> Iterator[ImageLabels]:
    for file in files:
        with reading(file, NAME):
            yield _read(file, context)
