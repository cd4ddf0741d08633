"""ClassMix: pasting half of a labelled image's classes, with their labels, onto another image."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..data.labels import IGNORE


def half_the_classes(labels: Tensor, classes: int) -> Tensor:
    """(N, H, W): the pixels of a random half, rounded up, of the classes in each label map."""
    index = labels.flatten(1).clamp(max=classes)
    present = torch.zeros(len(labels), classes + 1, device=labels.device).scatter_(1, index, 1.0)
    present[:, classes] = 0
    rank = (present + torch.rand_like(present) / 2).argsort(1, descending=True).argsort(1)
    return (rank < present.sum(1, keepdim=True) / 2).gather(1, index).view_as(labels)


def _fitted(batch: Tensor, like: Tensor, fill: int) -> Tensor:
    """`batch` repeated, cut or padded to the batch size, height and width of `like`."""
    batch = batch[torch.arange(len(like), device=batch.device) % len(batch)]
    return F.pad(batch, (0, like.shape[-1] - batch.shape[-1], 0, like.shape[-2] - batch.shape[-2]), value=fill)


def class_mix(images: Tensor, labels: Tensor, donors: Tensor, truth: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """`images` and `labels`, under parts of the images `donors` and of their labels `truth`."""
    truth = _fitted(truth, labels, IGNORE)
    pasted = half_the_classes(truth, classes)
    mixed = torch.empty_like(images).copy_(torch.where(pasted[:, None], _fitted(donors, images, 0), images))
    return mixed, torch.where(pasted, truth, labels)
