"""One labelled object or region, however it was drawn. Coordinates are in pixels, from the image's top left corner."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from pycocotools import mask as rle

from ..data.images import MAX_PIXELS

UNPAINTED, VOID = -1, -2  # the labels of what a tool calls background, and of what is to be ignored

Region = list[list[float]] | dict  # as in COCO: polygons, or run lengths


@dataclass(frozen=True)
class Shape:
    label: int  # the model's class number
    box: list[float]  # left, top, right, bottom
    region: Region
    is_box: bool = False  # whether it was drawn around the object, and so is not its outline
    crowd: bool = False  # a detector neither learns nor is scored on it
    layer: float = 0  # where shapes overlap, the one on the higher layer is seen, and else the later one

    @property
    def short_side(self) -> float:
        return min(self.box[2] - self.box[0], self.box[3] - self.box[1])

    @property
    def box_area(self) -> float:
        return (self.box[2] - self.box[0]) * (self.box[3] - self.box[1])

    def scaled(self, size: tuple[int, int]) -> 'Shape':
        """In pixels, for a polygon or box that is in shares of the image."""
        outline = polygon(self.label, (np.reshape(self.region, (-1, 2)) * size).round(2))
        return replace(self, box=outline.box, region=outline.region)


def polygon(label: int, *outlines: ArrayLike) -> Shape:
    """Of one or several parts. Those of fewer than three points enclose nothing, and are dropped."""
    parts = [np.asarray(outline, float).reshape(-1, 2) for outline in outlines]
    parts = [part for part in parts if len(part) > 2]
    points = np.concatenate(parts) if parts else np.zeros((1, 2))
    if not (abs(points) < MAX_PIXELS).all():
        raise ValueError(f'a shape has the coordinate {abs(points).max()}')
    return Shape(label, [*points.min(0).tolist(), *points.max(0).tolist()], [part.ravel().tolist() for part in parts])


def _turned(points: np.ndarray, degrees: float, centre: ArrayLike) -> np.ndarray:
    """Clockwise on the screen."""
    if not degrees:
        return points
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return ((points - centre) @ np.array([[cos, sin], [-sin, cos]]) + centre).round(6)


def rectangle(label: int, box: Sequence[float], degrees: float = 0, centre: ArrayLike | None = None) -> Shape:
    """From two opposite corners, turned about `centre` or its middle. Its `box` is the upright one around it."""
    corners = np.asarray(box, float)[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2)
    outline = polygon(label, _turned(corners, degrees, corners.mean(0) if centre is None else centre))
    return replace(outline, is_box=True)


def ellipse(label: int, centre: ArrayLike, radii: ArrayLike, degrees: float = 0) -> Shape:
    angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    return polygon(label, _turned(np.c_[np.cos(angles), np.sin(angles)] * radii + centre, degrees, centre))


def run_lengths(label: int, encoded: dict) -> Shape:
    """From pycocotools' code."""
    left, top, width, height = rle.toBbox(encoded).tolist()
    counts = encoded['counts']
    region = dict(size=list(encoded['size']), counts=counts if isinstance(counts, str) else counts.decode())
    return Shape(label, [left, top, left + width, top + height], region)


def bitmap(label: int, mask: np.ndarray) -> Shape:
    """From a mask of the whole image."""
    return run_lengths(label, rle.encode(np.asfortranarray(mask, np.uint8)))


def canvas(size: tuple[int, int]) -> np.ndarray:
    """An empty mask for an image of this width and height."""
    if not 0 < size[0] * size[1] <= MAX_PIXELS:
        raise ValueError(f'a mask is {size[0]}x{size[1]}, and not from 1 to {MAX_PIXELS:,} pixels')
    return np.zeros(size[::-1], np.uint8)


def patch(label: int, part: np.ndarray, left: int, top: int, size: tuple[int, int]) -> Shape:
    """From a mask of one part of the image, which may reach over its edges."""
    mask, inside = canvas(size), part[max(-top, 0) :, max(-left, 0) :]
    window = mask[max(top, 0) :, max(left, 0) :][: inside.shape[0], : inside.shape[1]]
    window[:] = inside[: window.shape[0], : window.shape[1]]
    return bitmap(label, mask)


def pixels(region: Region, size: tuple[int, int]) -> np.ndarray:
    """Which pixels a region covers, as pycocotools draws it."""
    encoded = region if isinstance(region, dict) else rle.merge(rle.frPyObjects(region, size[1], size[0]))
    return rle.decode(encoded).view(bool)


def joined(grouped: Sequence[tuple[Hashable, Shape]], size: tuple[int, int]) -> list[Shape]:
    """Outlines of one class that share a group are the parts of one object. None stands for no group."""
    objects: dict[Hashable, list[Shape]] = {}
    for index, (group, shape) in enumerate(grouped):
        objects.setdefault(index if group is None or shape.is_box else (group, shape.label), []).append(shape)
    return [_union(parts, size) if parts[1:] else parts[0] for parts in objects.values()]


def _union(parts: list[Shape], size: tuple[int, int]) -> Shape:
    if all(isinstance(part.region, list) for part in parts):
        whole = polygon(parts[0].label, *(outline for part in parts for outline in part.region))
    else:
        whole = bitmap(parts[0].label, np.any([pixels(part.region, size) for part in parts if part.region], axis=0))
    return replace(parts[0], box=whole.box, region=whole.region)
