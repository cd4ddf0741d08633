"""Where in the frame each class tends to be: sky at the top, the specimen in the middle."""

from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..data.labels import IGNORE, sample_masks
from ..data.streams import DomainStreams
from ..engine.batch import View
from ..engine.terms import Part
from .views import frame_positions

GRID = 15  # cells a side; their numbers fit in a label map, under 255
MASKS = 200  # read of each source data set, at most
MEMORY = 0.99  # of the running count of the target's classes, a step
SURE = 0.9  # the probability above which the prior has no say


def cell_map(height: int, width: int) -> np.ndarray:
    """Each pixel's cell, numbered row by row."""
    rows, columns = (np.arange(side) * GRID // side for side in (height, width))
    return (rows[:, None] * GRID + columns).astype(np.uint8)


def layout_factors(counts: np.ndarray, floor: float = 0.05) -> np.ndarray:
    """From (cells, K) pixel counts: P(class | cell) / P(class), kept between `floor` and 1.

    So a class is discouraged where the source has less of it than usual, and is never pushed where it is common.
    """
    in_cell = counts / counts.sum(1, keepdims=True).clip(min=1e-9)
    overall = counts.sum(0) / max(counts.sum(), 1e-9)
    ratio = np.where((overall > 0) & counts.any(1, keepdims=True), in_cell / overall.clip(min=1e-12), 1)
    return ratio.clip(floor, 1)


def layout_fit(source: Tensor, target: Tensor) -> Tensor:
    """From two (cells, K) counts: the slope of the target's P(class | cell) on the source's, over the target's pixels.

    It is 1 if the target's classes lie as the source's do, and 0 if they may lie anywhere.
    """
    weights = F.normalize(target.sum(1, keepdim=True) * source.any(1, keepdim=True), p=1, dim=0)
    given, found = (F.normalize(counts, p=1) for counts in (source, target))
    given = given - (weights * given).sum(0)
    return (weights * given * found).sum() / (weights * given**2).sum().clamp(min=1e-6)


def source_layout(dataset: Any, classes: int) -> np.ndarray:
    """(GRID * GRID, K) pixel counts, from evenly spaced masks of the source."""
    counts = np.zeros((GRID * GRID, classes))
    for mask in sample_masks(dataset, MASKS):
        stride = max(min(mask.shape) // (8 * GRID), 1)
        cells, labels = (values[::stride, ::stride].ravel() for values in (cell_map(*mask.shape), mask))
        np.add.at(counts, (cells[labels < classes], labels[labels < classes]), 1)
    blurred = cv2.GaussianBlur(counts.reshape(GRID, GRID, classes), (0, 0), 0.8, borderType=cv2.BORDER_REPLICATE)
    return blurred.reshape(-1, classes)


class LayoutPrior(Part):
    """Multiplies class probabilities by `layout_factors` ** `strength`, where that can be expected to help.

    That is judged by the `layout_fit` of the recent probabilities, as they were given. From 0.5 down to 0.25 the prior
    fades out: the target is framed differently. A pixel that the teacher is sure of is left alone.
    """

    source: Tensor
    factors: Tensor
    target: Tensor

    def __init__(self, classes: int, strength: float) -> None:
        super().__init__()
        self.strength = strength
        # A row for each value of a label map. Padding has no source pixels, and so neither weight nor effect.
        self.register_buffer('source', torch.zeros(IGNORE + 1, classes), persistent=False)
        self.register_buffer('factors', torch.ones(IGNORE + 1, classes), persistent=False)
        self.register_buffer('target', torch.zeros(IGNORE + 1, classes))

    def _load_from_state_dict(self, state_dict: dict, prefix: str, *args: Any, **kwargs: Any) -> None:
        for name in ('batches', 'first_fit'):  # which checkpoints of format 1 hold
            state_dict.pop(prefix + name, None)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def prepare(self, model: Any, streams: DomainStreams) -> None:
        if 'source' in streams.streams:
            self.learn(source_layout(streams.streams['source'].dataset, model.num_classes))

    def learn(self, counts: np.ndarray) -> None:
        self.source[: len(counts)] = torch.from_numpy(counts)
        self.factors[: len(counts)] = torch.from_numpy(layout_factors(counts))

    def fit(self) -> Tensor:
        return layout_fit(self.source, self.target)

    def forward(self, probabilities: Tensor, weak: View) -> Tensor:
        positions, inside = frame_positions(weak, probabilities.shape[2:])
        column, row = (positions * GRID).long().unbind(3)
        return self.weigh(probabilities, torch.where(inside, row * GRID + column, IGNORE))

    def weigh(self, probabilities: Tensor, cells: Tensor) -> Tensor:
        """(N, K, h, w) probabilities, with the (N, h, w) cell that each comes from."""
        if self.training:
            self.target.mul_(MEMORY).index_add_(0, cells.flatten(), probabilities.permute(0, 2, 3, 1).flatten(0, 2))
        framed_alike = (4 * self.fit() - 1).clamp(0, 1)
        factors = self.factors ** (self.strength * framed_alike)
        weighed = F.normalize(probabilities * factors[cells].permute(0, 3, 1, 2), p=1)
        return torch.where(probabilities.amax(1, keepdim=True) > SURE, probabilities, weighed)
