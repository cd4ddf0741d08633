"""The segmentor's own losses on every labelled stream, and a Dice loss."""

import torch
from torch import Tensor

from ...data.labels import IGNORE
from ...engine.terms import LossTerm, named
from ..adversarial import masked_mean
from ..anatomy import is_plain
from ..maps import at_size, class_counts
from ..passes import SegStep
from ..unlisted import merged_logits, sparing_unlisted


def dice_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """1 - the mean over the batch's classes of 2·Σ p·y / (Σ p + Σ y): a small class counts as a large one.

    It is taken at the logits' size, on the label at each cell's centre.
    """
    labels = at_size(labels, logits.shape[2:])[:, None]  # (N, 1, h, w)
    truth = labels == torch.arange(logits.shape[1], device=labels.device).view(1, -1, 1, 1)
    predicted = logits.softmax(1) * (labels != IGNORE)
    pixels = truth.sum((0, 2, 3))
    dice = 2 * (predicted * truth).sum((0, 2, 3)) / (predicted.sum((0, 2, 3)) + pixels).clamp(min=1e-6)
    return masked_mean(1 - dice, pixels > 0)


class SupervisedPixels(LossTerm):
    def __init__(self, dice: float) -> None:
        super().__init__()
        self.dice = dice

    def forward(self, step: SegStep) -> dict[str, Tensor]:
        model, losses = step.model, {}
        for stream in step.labelled:
            samples = step.batches[stream].samples
            with sparing_unlisted(model.student, samples):
                done = step.labelled_pass(stream)
            losses.update(named(stream, done.losses))
            if self.dice and is_plain(model.student):
                logits = merged_logits(done.logits, samples)
                losses[f'{stream}.loss_dice'] = self.dice * dice_loss(logits, step.labels(stream))
            if stream == 'source':
                model.source_counts += class_counts(step.labels(stream)[:, ::4, ::4], model.num_classes)
        return losses
