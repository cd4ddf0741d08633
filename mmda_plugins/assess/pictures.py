"""The example images of a report, with each model's prediction and what differs between them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from ..data.pictures import fit, sheet
from ..formats.predictions import Boxes, LabelMap
from .changes import Changes, Example
from .drawing import SIDE, colour_of, difference_layer, layer, overlaid

IN_SHEET = 6


class Box(NamedTuple):
    corners: list[float]  # left, top, right and bottom, as shares of the image's width and height
    label: int
    score: float
    differs: bool  # the other model has no such box


class View(NamedTuple):
    """What is laid over an image."""

    regions: Image.Image | None
    boxes: Sequence[Box] = ()


class Picture(NamedTuple):
    name: str
    image: np.ndarray  # BGR
    views: dict[str, View]  # by 'before', 'after' and, for two label maps, 'difference'
    labels: list[int]  # the classes that are in it
    changed: float  # boxes, or the share of the pixels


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


def _boxes(found: Boxes, differs: np.ndarray) -> list[Box]:
    """In the order of drawing: those that differ come last, and so lie on top."""
    corners = found.boxes / np.tile(found.size[::-1], 2)
    rows = zip(corners.tolist(), found.labels.tolist(), found.scores.tolist(), differs.tolist(), strict=True)
    return sorted((Box(*row) for row in rows), key=lambda box: box.differs)


def picture(example: Example, loader: Callable[[dict], dict], classes: int, untinted: int | None, side: int) -> Picture:
    """`loader` is the config's own, so the image is turned as the model saw it. It is shrunk to `side` if larger."""
    image, found = _displayable(loader(dict(img_path=example.image.path))['img']), example.predictions
    image = fit(image, side) if max(image.shape[:2]) > side else image
    size = fit(image, SIDE).shape[:2]
    regions = {when: layer(one, size, classes, untinted) for when, one in found.items()}
    views = {when: View(regions[when]) for when in found}
    before, after = found.get('before', found['after']), found['after']
    if isinstance(before, Boxes) and isinstance(after, Boxes):
        boxes = dict(zip(('before', 'after'), map(_boxes, (before, after), before.unmatched(after)), strict=True))
        views = {when: View(regions[when], boxes[when]) for when in found}
    elif isinstance(before, LabelMap) and isinstance(after, LabelMap) and example.changed:
        views['difference'] = View(difference_layer(before, after, size))
    labels = np.flatnonzero(before.amounts(classes) + after.amounts(classes)).tolist()
    return Picture(example.image.name, image, views, labels, example.changed)


def _drawn(image: np.ndarray, view: View) -> np.ndarray:
    image = overlaid(fit(image, SIDE), view.regions) if view.regions else fit(image, SIDE)
    for box in view.boxes:
        left, top, right, bottom = np.multiply(box.corners, image.shape[1::-1] * 2).round().astype(int).tolist()
        cv2.rectangle(image, (left, top), (right, bottom), colour_of(box.label)[::-1], 4 if box.differs else 2)
    return image


def contact_sheet(pictures: Sequence[Picture]) -> np.ndarray:
    """A row of images for each view."""
    shown = pictures[:IN_SHEET]
    return sheet({name: [_drawn(one.image, one.views[name]) for one in shown] for name in shown[0].views}, side=360)
