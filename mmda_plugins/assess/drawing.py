"""Predictions as transparent layers to lay over an image, and the colour of each class."""

import colorsys
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from matplotlib import colormaps, get_data_path
from PIL import Image, ImageDraw, ImageFont

from .predictions import Boxes, LabelMap, Prediction, Size, resized

SIDE = 560  # pixels along a picture's longer side
TINT = 105  # the opacity of a region, of 255
_COLOURS = (*colormaps['tab10'].colors, *colormaps['tab20b'].colors, *colormaps['tab20'].colors[1::2])


def colour_of(label: int) -> tuple[int, ...]:
    """RGB, from 0 to 255: the same in pictures, legends and plots. No two classes share one, and none is black."""
    if label < len(_COLOURS):
        parts = _COLOURS[label]
    else:  # irrational steps never come back to a colour
        parts = colorsys.hsv_to_rgb(label * 0.618034 % 1, 0.5 + label * 0.414214 % 0.5, 0.6 + label * 0.732051 % 0.4)
    return tuple(round(255 * part) for part in parts)


def hex_colour(label: int) -> str:
    return '#' + bytes(colour_of(label)).hex()


@functools.cache
def _font() -> Any:
    return ImageFont.truetype(str(Path(get_data_path(), 'fonts/ttf/DejaVuSans.ttf')), 15)


def _regions(regions: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """RGBA: each numbered region tinted with its row of `colours`, and outlined unless that is transparent."""
    pixels = colours[regions]
    edge = cv2.morphologyEx(regions, cv2.MORPH_GRADIENT, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))) > 0
    pixels[edge & (pixels[..., 3] > 0), 3] = 255
    return pixels


def _label_layer(found: LabelMap, size: Size, classes: int, untinted: int | None) -> Image.Image:
    colours = [(*colour_of(label), TINT) if label != untinted else (0, 0, 0, 0) for label in range(classes)]
    return Image.fromarray(_regions(resized(found.labels, size), np.array([*colours, (0, 0, 0, 0)], np.uint8)))


def _box_layer(found: Boxes, size: Size, classes: Sequence[str], scores: bool) -> Image.Image:
    instances = np.zeros(size, np.uint16) if found.instances is None else resized(found.instances, size)
    colours = np.array([(0, 0, 0, 0), *((*colour_of(label), TINT) for label in found.labels)], np.uint8)
    picture = Image.fromarray(_regions(instances, colours)).copy()
    pen = ImageDraw.Draw(picture)
    corners = found.boxes * np.tile(np.divide(size, found.size)[::-1], 2)
    for box, score, label in reversed(list(zip(corners.tolist(), found.scores, found.labels, strict=True))):
        pen.rectangle(box, outline=colour_of(label), width=2)
        # In a crowd, names would hide the objects; the colours still tell the classes.
        words = [' '.join(classes[label].split())[:24]] * (len(found.boxes) <= 12) + [f'{score:.2f}'] * scores
        if text := ' '.join(words):
            width = pen.textlength(text, _font()) + 6
            left, top = max(min(box[0], size[1] - width), 0), max(box[1] - 18, 0)
            pen.rectangle((left, top, left + width, top + 18), fill=colour_of(label))
            pen.text((left + 3, top), text, 'black' if sum(colour_of(label)) > 480 else 'white', _font())
    return picture


def layer(
    found: Prediction, size: Size, classes: Sequence[str], untinted: int | None = None, scores: bool = True
) -> Image.Image:
    """An RGBA picture of a flattened prediction. The segmentor's class `untinted` is left clear."""
    if isinstance(found, LabelMap):
        return _label_layer(found, size, len(classes), untinted)
    return _box_layer(found, size, classes, scores)


def overlaid(image: np.ndarray, picture: Image.Image) -> np.ndarray:
    """A BGR image with a layer on it."""
    pixels = np.asarray(picture)
    opacity = pixels[..., 3:] / 255
    return (image * (1 - opacity) + pixels[..., 2::-1] * opacity).round().astype(np.uint8)
