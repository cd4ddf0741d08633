"""What a model found in one image, as plain arrays, and how two such predictions differ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

Size = tuple[int, int]  # height, width
SAME_BOX = 0.7  # the IoU from which two boxes of one class look alike


def size_within(size: Sequence[int], side: int | None) -> Size:
    factor = min(side / max(size), 1) if side else 1
    return max(round(size[0] * factor), 1), max(round(size[1] * factor), 1)


def resized(labels: np.ndarray, size: Size) -> np.ndarray:
    return cv2.resize(labels, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def box_iou(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """(M, N), for boxes (M, 4) and (N, 4) given by their corners."""
    shared = (np.minimum(one[:, None, 2:], other[:, 2:]) - np.maximum(one[:, None, :2], other[:, :2])).clip(0).prod(2)
    areas = [(boxes[:, 2:] - boxes[:, :2]).prod(1) for boxes in (one, other)]
    return shared / (areas[0][:, None] + areas[1] - shared).clip(min=1e-9)


@dataclass(frozen=True)
class Boxes:
    """A detector's findings, best first."""

    size: Size
    boxes: np.ndarray  # (D, 4): left, top, right, bottom
    scores: np.ndarray  # (D,)
    labels: np.ndarray  # (D,)
    masks: np.ndarray | None = None  # (D, H, W)
    instances: np.ndarray | None = None  # (H, W), in place of the masks: 1 + the number of the best one there, or 0

    @classmethod
    def of(cls, size: Size, boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray, masks: Any = None) -> 'Boxes':
        """Ranked, cut to the image, and without those that have no area there."""
        if masks is not None and len(masks) and not boxes.any():  # SOLO predicts masks alone
            boxes = np.array([cv2.boundingRect(mask.astype(np.uint8)) for mask in masks], float)
            boxes[:, 2:] += boxes[:, :2]
        boxes = boxes.astype(float).clip(0, [size[1], size[0]] * 2)
        order = np.argsort(-scores, kind='stable')
        order = order[(boxes[order, 2:] > boxes[order, :2]).all(1)]
        return cls(size, boxes[order], scores[order], labels[order], None if masks is None else masks[order])

    def flattened(self) -> 'Boxes':
        """With all masks in one picture: enough to draw them, and far smaller."""
        if self.masks is None:
            return self
        instances = np.zeros(self.size, np.uint16)
        for index in reversed(range(len(self.masks))):
            instances[self.masks[index] > 0] = index + 1
        return replace(self, masks=None, instances=instances)

    def amounts(self, classes: int) -> np.ndarray:
        """The boxes of each class."""
        return np.bincount(self.labels, minlength=classes).astype(float)

    def unmatched(self, other: 'Boxes') -> tuple[np.ndarray, np.ndarray]:
        """Which of these boxes, and which of the other's, have no counterpart."""
        overlaps = box_iou(self.boxes, other.boxes) * (self.labels[:, None] == other.labels)
        own, others = np.ones(len(self.boxes), bool), np.ones(len(other.boxes), bool)
        for index, row in enumerate(overlaps):
            if row.max(initial=0) >= SAME_BOX:
                match = row.argmax()
                own[index] = others[match] = False
                overlaps[:, match] = 0
        return own, others

    def difference(self, other: Any) -> tuple[float, float]:
        """The boxes of both that have no counterpart in the other, and all their boxes."""
        unmatched = np.concatenate(self.unmatched(other))
        return int(unmatched.sum()), len(unmatched)


@dataclass(frozen=True)
class LabelMap:
    """A segmentor's class for each pixel. An output that no class is named for has the number after the last."""

    labels: np.ndarray  # (H, W)

    @property
    def size(self) -> Size:
        return self.labels.shape[0], self.labels.shape[1]

    def flattened(self) -> 'LabelMap':
        return self

    def amounts(self, classes: int) -> np.ndarray:
        """The percentage of the image that each class covers."""
        return 100 * np.bincount(self.labels.ravel(), minlength=classes)[:classes] / self.labels.size

    def difference(self, other: Any) -> tuple[float, float]:
        """The share of the pixels that have another class in the other, and 1."""
        return float((self.labels != other.labels).mean()), 1.0


Prediction = Boxes | LabelMap
