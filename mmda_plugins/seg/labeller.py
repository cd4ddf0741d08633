"""The pseudo-labeller for segmentation: a weak view's logits in, confident pixels out."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ..data.labels import IGNORE
from ..engine.batch import View
from .maps import resized

Refiner = Callable[[Tensor, View], Tensor]  # from (N, K, h, w) probabilities and their view, to other probabilities
BALANCING_ROUNDS = 20


def sharpened(probabilities: Tensor, counted: Tensor) -> Tensor:
    """Squared probabilities (N, K, h, w), normalised so that each class keeps its sum over the `counted` cells.

    Squaring alone would favour the commonest class. Each class's factor is found by Sinkhorn's iteration.
    """
    cells = probabilities.movedim(1, -1)[counted].clamp(min=1e-6)
    sums, squares = cells.sum(0), cells.square()
    factors = torch.ones_like(sums)
    for _ in range(BALANCING_ROUNDS if len(cells) else 0):
        factors = sums / ((squares @ factors).reciprocal() @ squares)
    return F.normalize(probabilities.clamp(min=1e-6).square() * factors.view(-1, 1, 1), p=1, dim=1)


class PixelLabeller:
    """Keeps the pixels whose likeliest class reaches `threshold`.

    `refiners`, such as a second teacher or the layout prior, change the probabilities first.
    """

    align_corners = False  # as the decode head enlarges its logits

    def __init__(self, threshold: float = 0.0, refiners: Sequence[Refiner] = ()) -> None:
        self.threshold, self.refiners = threshold, list(refiners)

    @torch.no_grad()
    def probabilities(self, logits: Tensor, weak: View) -> Tensor:
        probabilities = logits.softmax(1)
        for refine in self.refiners:
            probabilities = refine(probabilities, weak)
        return probabilities

    def labels(self, probabilities: Tensor, padding: Tensor) -> Tensor:
        """(N, H, W) labels, ignored wherever the label map `padding` is."""
        probabilities = probabilities.contiguous(memory_format=torch.channels_last)
        confidence, labels = resized(probabilities, padding.shape[1:], self.align_corners).max(1)
        return labels.masked_fill((padding == IGNORE) | (confidence < self.threshold), IGNORE)
