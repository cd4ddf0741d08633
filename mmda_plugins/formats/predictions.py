"""What a model found in one image, as plain arrays, and how two such predictions differ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from ..data.chosen_classes import ChosenClasses
from .patches import Patch

Size = tuple[int, int]  # height, width
SAME_BOX = 0.7  # the IoU from which two boxes of one class look alike
SAME_OBJECT = 0.5  # the IoU from which two boxes are of one object, as in detectors' own NMS
COUNTED_AT_ONCE = 2**24  # pixels; OpenCV counts in float32, which is exact up to here


def size_within(size: Sequence[int], side: int | None) -> Size:
    factor = min(side / max(size), 1) if side else 1
    return max(round(size[0] * factor), 1), max(round(size[1] * factor), 1)


def resized(labels: np.ndarray, size: Size) -> np.ndarray:
    return cv2.resize(labels, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def looked_up(labels: np.ndarray, table: np.ndarray, in_place: bool = False) -> np.ndarray:
    """`table[labels]`. For bytes it is several times as quick, and makes no copy in 64 bits."""
    if labels.dtype != np.uint8:
        return table[labels]
    return cv2.LUT(labels, np.resize(table, 256), labels if in_place and table.dtype == np.uint8 else None)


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
    masks: list[Patch] | None = None
    instances: np.ndarray | None = None  # (H, W), in place of the masks: 1 + the number of the best one there, or 0

    @classmethod
    def of(cls, size: Size, boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray, masks: Any = None) -> 'Boxes':
        """Ranked, cut to the image, and without those that have no area there."""
        patches = None if masks is None else [Patch.of(mask) for mask in masks]
        if patches and not boxes.any():  # SOLO predicts masks alone
            boxes = np.array([patch.box for patch in patches])
        boxes = boxes.astype(float).clip(0, [size[1], size[0]] * 2)
        order = np.argsort(-scores, kind='stable')
        return cls(size, boxes, scores, labels, patches).subset(order[(boxes[order, 2:] > boxes[order, :2]).all(1)])

    def subset(self, indices: np.ndarray) -> 'Boxes':
        masks = None if self.masks is None else [self.masks[index] for index in indices]
        return Boxes(self.size, self.boxes[indices], self.scores[indices], self.labels[indices], masks)

    def chosen(self, classes: ChosenClasses) -> 'Boxes':
        """Those of the chosen classes, numbered as these are. An object found as two members of a group counts once."""
        numbers = classes.table()[self.labels]
        is_kept = numbers < len(classes.names)
        for number in (number for number, members in enumerate(classes.members) if len(members) > 1):
            group = np.flatnonzero(numbers == number)
            for place, index in enumerate(group):
                if is_kept[index]:
                    rivals = group[place + 1 :][self.labels[group[place + 1 :]] != self.labels[index]]
                    is_kept[rivals[box_iou(self.boxes[[index]], self.boxes[rivals])[0] >= SAME_OBJECT]] = False
        return replace(self, labels=numbers).subset(np.flatnonzero(is_kept))

    def flattened(self) -> 'Boxes':
        """With all masks in one picture: enough to draw them, and far smaller."""
        if self.masks is None:
            return self
        instances = np.zeros(self.size, np.uint16)
        for index in reversed(range(len(self.masks))):
            self.masks[index].paint(instances, index + 1)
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

    labels: np.ndarray  # (H, W), bytes unless there are too many classes

    @property
    def size(self) -> Size:
        return self.labels.shape[0], self.labels.shape[1]

    def flattened(self) -> 'LabelMap':
        return self

    def amounts(self, classes: int) -> np.ndarray:
        """The percentage of the image that each class covers."""
        bands = np.array_split(self.labels, self.labels.size // COUNTED_AT_ONCE + 1)
        counts = [cv2.calcHist([band], [0], None, [classes], [0, classes]).ravel() for band in bands]
        return 100 * np.sum(counts, 0, dtype=float) / self.labels.size

    def chosen(self, classes: ChosenClasses) -> 'LabelMap':
        """Numbered as the chosen classes are, with the next number for all others."""
        return LabelMap(looked_up(self.labels, classes.table().astype(self.labels.dtype)))

    def difference(self, other: Any) -> tuple[float, float]:
        """The share of the pixels that have another class in the other, and 1."""
        return float((self.labels != other.labels).mean()), 1.0


Prediction = Boxes | LabelMap
