"""An object's mask, kept within its own bounds: a large image may hold thousands of them."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from pycocotools import mask as rle


class Patch(NamedTuple):
    left: int
    top: int
    pixels: np.ndarray  # (h, w) booleans

    @classmethod
    def of(cls, mask: np.ndarray) -> 'Patch':
        """From a mask of the whole image."""
        left, top, width, height = cv2.boundingRect(np.ascontiguousarray(mask, bool).view(np.uint8))
        return cls(left, top, mask[top : top + height, left : left + width].astype(bool))

    @property
    def box(self) -> tuple[int, int, int, int]:
        return self.left, self.top, self.left + self.pixels.shape[1], self.top + self.pixels.shape[0]

    def moved(self, right: int, down: int) -> 'Patch':
        return Patch(self.left + right, self.top + down, self.pixels)

    def paint(self, canvas: np.ndarray, value: int) -> None:
        left, top, right, bottom = self.box
        canvas[top:bottom, left:right][self.pixels] = value

    def run_lengths(self, size: Sequence[int]) -> dict:
        """COCO's code of the mask in an image of this height and width, which is never drawn."""
        height, width = map(int, size)
        columns, rows = np.nonzero(np.diff(self.pixels.T, axis=1, prepend=False, append=False))
        places, times = np.unique((self.left + columns) * height + self.top + rows, return_counts=True)
        changes = places[(times == 1) & (places < height * width)]  # a run may go on at the next column's top
        counts = np.diff(changes, prepend=0, append=height * width).tolist()
        encoded = rle.frPyObjects(dict(size=[height, width], counts=counts), height, width)
        return dict(size=[height, width], counts=encoded['counts'].decode())


def union(patches: Sequence[Patch]) -> Patch:
    boxes = np.array([patch.box for patch in [one for one in patches if one.pixels.size] or patches])
    (left, top), (right, bottom) = boxes[:, :2].min(0).tolist(), boxes[:, 2:].max(0).tolist()
    pixels = np.zeros((bottom - top, right - left), bool)
    for patch in patches:
        patch.moved(-left, -top).paint(pixels, True)
    return Patch(left, top, pixels)
