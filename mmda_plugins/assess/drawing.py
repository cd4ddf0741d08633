"""Predicted regions as transparent layers to lay over an image, and the colour of each class."""

import colorsys

import cv2
import numpy as np
from matplotlib import colormaps
from PIL import Image

from ..formats.predictions import LabelMap, Prediction, Size, resized

SIDE = 560  # pixels along the longer side, at which predictions are compared and their regions drawn
TINT = 105  # the opacity of a region, of 255
SAME, DIFFERENT = (0, 0, 0, 130), (255, 40, 200, 210)  # RGBA, in the picture of where two label maps differ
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


def _regions(regions: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """RGBA: each numbered region tinted with its row of `colours`, and outlined unless that is transparent."""
    pixels = colours[regions]
    edge = cv2.morphologyEx(regions, cv2.MORPH_GRADIENT, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))) > 0
    pixels[edge & (pixels[..., 3] > 0), 3] = 255
    return pixels


def layer(found: Prediction, size: Size, classes: int, untinted: int | None = None) -> Image.Image | None:
    """An RGBA picture of a flattened prediction's regions, or None for boxes without masks.

    A segmentor's class `untinted` is left clear.
    """
    clear = (0, 0, 0, 0)
    if isinstance(found, LabelMap):
        regions = found.labels
        colours = [*(clear if label == untinted else (*colour_of(label), TINT) for label in range(classes)), clear]
    elif found.instances is not None:
        regions, colours = found.instances, [clear, *((*colour_of(label), TINT) for label in found.labels)]
    else:
        return None
    return Image.fromarray(_regions(resized(regions, size), np.array(colours, np.uint8)))


def difference_layer(one: LabelMap, other: LabelMap, size: Size) -> Image.Image:
    """Bright where the two give a pixel different classes, and dark elsewhere."""
    differs = resized((one.labels != other.labels).astype(np.uint8), size)
    return Image.fromarray(np.array([SAME, DIFFERENT], np.uint8)[differs])


def overlaid(image: np.ndarray, picture: Image.Image) -> np.ndarray:
    """A BGR image with a layer on it."""
    pixels = np.asarray(picture)
    opacity = pixels[..., 3:] / 255
    return (image * (1 - opacity) + pixels[..., 2::-1] * opacity).round().astype(np.uint8)
