"""Turning a prediction on the target into labels for the student."""

from typing import Any

import torch
import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor, nn

from .layout import source_layout
from .passes import IGNORE, resized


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


@MODELS.register_module()
class SelfTraining(nn.Module):
    """How the student learns from pseudo-labels. The defaults are TransDA's: every pixel's argmax, unmixed.

    Args:
        num_classes: K; `MomentumSegmentor` fills it in.
        online: label each batch as it comes. Otherwise the target is a `PseudoLabelledFolder`.
        loss_weight: of the target's segmentation losses.
        threshold: ignore pixels whose online label is less sure than this.
        layout: from 0, how strongly online labels favour the classes that the source has in that part of the frame.
        class_mix: paste half of a source image's classes, with their true labels, onto each target image.
    """

    def __init__(
        self,
        num_classes: int,
        online: bool = True,
        loss_weight: float = 1.0,
        threshold: float = 0.0,
        layout: float = 0.0,
        class_mix: bool = False,
    ) -> None:
        super().__init__()
        self.num_classes, self.online, self.loss_weight = num_classes, online, loss_weight
        self.threshold, self.layout, self.class_mix = threshold, layout, class_mix
        self.register_buffer('factors', torch.ones(IGNORE + 1, num_classes), persistent=False)  # by cell

    def learn_layout(self, source: Any) -> None:
        if self.layout:
            factors = torch.from_numpy(source_layout(source, self.num_classes))
            self.factors[: len(factors)] = factors**self.layout

    def labels(self, logits: Tensor, carried: Tensor) -> Tensor:
        """(N, H, W) online labels, ignored wherever the `carried` label map shows padding."""
        probabilities = logits.softmax(1)
        if self.layout:
            cells = F.interpolate(carried[:, None].to(torch.uint8), logits.shape[2:], mode='nearest-exact')[:, 0]
            probabilities = F.normalize(probabilities * self.factors[cells.long()].permute(0, 3, 1, 2), p=1)
        probabilities = probabilities.contiguous(memory_format=torch.channels_last)  # for a quick max over classes
        sureness, labels = resized(probabilities, carried.shape[1:]).max(1)
        return labels.masked_fill((carried == IGNORE) | (sureness < self.threshold), IGNORE)

    def mix(
        self, images: Tensor, labels: Tensor, source_images: Tensor, source_labels: Tensor
    ) -> tuple[Tensor, Tensor]:
        if not self.class_mix:
            return images, labels
        source_labels = _fitted(source_labels, labels, IGNORE)
        pasted = half_the_classes(source_labels, self.num_classes)
        mixed = torch.empty_like(images).copy_(torch.where(pasted[:, None], _fitted(source_images, images, 0), images))
        return mixed, torch.where(pasted, source_labels, labels)
