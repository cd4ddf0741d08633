"""Label maps, (N, H, W) with 255 on ignored pixels, and maps of scores, (N, K, h, w)."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..data.labels import IGNORE


def labels_of(samples: list) -> Tensor:
    return torch.cat([sample.gt_sem_seg.data for sample in samples])


def class_counts(labels: Tensor, classes: int) -> Tensor:
    """Pixels by class, with no host synchronisation. Ignored pixels are not counted."""
    labels = labels.flatten().long().clamp(max=classes)
    return labels.new_zeros(classes + 1).scatter_add_(0, labels, torch.ones_like(labels))[:classes]


def mean_iou(one: Tensor, other: Tensor, classes: int) -> float:
    """Of two label maps that ignore the same pixels, over the classes that either has."""
    both = either = one.new_zeros(classes, dtype=torch.long)
    for own, others in zip(one.flatten().split(2**20), other.flatten().split(2**20), strict=True):  # to save memory
        shared = class_counts(own[own == others], classes)
        both, either = both + shared, either + class_counts(own, classes) + class_counts(others, classes) - shared
    return float((both / either.clamp(min=1)).sum() / (either > 0).sum().clamp(min=1))


def resized(maps: Tensor, size: Sequence[int], align_corners: bool = False) -> Tensor:
    if maps.shape[2:] == tuple(size):
        return maps
    return F.interpolate(maps, size, mode='bilinear', align_corners=align_corners)


def at_size(labels: Tensor, size: Sequence[int]) -> Tensor:
    """(N, h, w): the label at the centre of each cell of a smaller map."""
    return F.interpolate(labels[:, None].to(torch.uint8), size, mode='nearest-exact')[:, 0]


def known_at(labels: Tensor, size: Sequence[int]) -> Tensor:
    """(N, h, w): the cells of a smaller map whose centre is neither padding nor ignored."""
    return at_size(labels, size) != IGNORE


def likeliest(scores: Tensor, labels: Tensor) -> Tensor:
    """(N, h, w): each cell's class of the highest score, ignored where the label map is."""
    return scores.max(1).indices.masked_fill(~known_at(labels, scores.shape[2:]), IGNORE)


def likeliest_resized(scores: Tensor, size: Sequence[int]) -> Tensor:
    """(N, *size) bytes: each pixel's class of the highest score. All classes at that size could take gigabytes."""
    best = scores.new_full((len(scores), *size), -torch.inf)
    labels = torch.zeros_like(best, dtype=torch.uint8)
    for label, maps in enumerate(scores.split(1, 1)):
        own = resized(maps, size)[:, 0]
        labels.masked_fill_(own > best, label)
        best = best.maximum(own)
    return labels


@dataclass
class PixelLabels:
    """A segmentor's pseudo-labels.

    Attributes:
        given: (N, H, W), ignored on the padding. Without `probabilities`, these are the labels themselves.
        probabilities: (N, K, h, w), which may be smaller than the images.
        threshold: the probability under which a pixel is ignored.
        align_corners: as the decode head enlarges its logits.
    """

    given: Tensor
    probabilities: Tensor | None = None
    threshold: float = 0.0
    align_corners: bool = False

    @functools.cached_property
    def labels(self) -> Tensor:
        """(N, H, W): each pixel's likeliest class."""
        if self.probabilities is None:
            return self.given
        probabilities = self.probabilities.contiguous(memory_format=torch.channels_last)
        confidence, labels = resized(probabilities, self.given.shape[1:], self.align_corners).max(1)
        return labels.masked_fill((self.given == IGNORE) | (confidence < self.threshold), IGNORE)

    @functools.cached_property
    def cells(self) -> Tensor:
        """(N, h, w): as `labels`, at the size of the probabilities, which is far quicker."""
        if self.probabilities is None:
            return self.given[:, ::4, ::4]
        doubtful = self.probabilities.amax(1) < self.threshold
        return likeliest(self.probabilities, self.given).masked_fill(doubtful, IGNORE)
