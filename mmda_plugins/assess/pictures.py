"""The example images of a report, with each model's prediction as a layer."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from ..data.pictures import fit, sheet
from .changes import Changes, Example
from .drawing import SIDE, layer, overlaid

IN_SHEET = 6


class Picture(NamedTuple):
    name: str
    image: np.ndarray  # BGR
    layers: dict[str, Image.Image]  # by 'before' and 'after'
    changed: float


def background(changes: Changes) -> int | None:
    """The class that covers most of the target's pixels, if one does. Tinting it would only hide the others."""
    shares = np.mean(list(changes.overall.amounts.values()), 0)
    return int(shares.argmax()) if changes.unit == 'pixels' and shares.max() > 50 else None


def _displayable(image: np.ndarray) -> np.ndarray:
    """Three 8-bit channels, from whatever a config's loader gives."""
    image = np.atleast_3d(image)
    image = image[..., :3] if image.shape[2] >= 3 else image[..., [0, 0, 0]]
    if image.dtype != np.uint8 and not (image.dtype.kind == 'f' and image.min() >= 0 and 1 < image.max() <= 255):
        image = cv2.normalize(image.astype(np.float32), None, 0, 255, cv2.NORM_MINMAX)
    return np.ascontiguousarray(image, np.uint8)


def picture(
    example: Example, loader: Any, classes: Sequence[str], untinted: int | None, scores: bool = True
) -> Picture:
    """`loader` is the config's own, so the image is turned as the model saw it."""
    image = _displayable(loader(dict(img_path=example.image.path))['img'])
    image = fit(image, SIDE, cv2.INTER_AREA if max(image.shape[:2]) > SIDE else cv2.INTER_CUBIC)
    size = image.shape[0], image.shape[1]
    layers = {when: layer(found, size, classes, untinted, scores) for when, found in example.predictions.items()}
    return Picture(example.image.name, image, layers, example.changed)


def contact_sheet(pictures: Sequence[Picture]) -> np.ndarray:
    """A row of images for each model."""
    rows = {when: [overlaid(one.image, one.layers[when]) for one in pictures[:IN_SHEET]] for when in pictures[0].layers}
    return sheet(rows, side=360)
