"""The segmentor's own losses on every labelled stream, and a Dice loss."""

import torch
from mmseg.registry import MODELS
from torch import Tensor

from ...data.labels import IGNORE
from ...engine.parts import Losses, LossTerm, named
from ..adversarial import masked_mean
from ..maps import at_size
from ..networks import is_plain
from ..outputs import SegOutputs
from ..unlisted import merged_logits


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


@MODELS.register_module()
class SupervisedLoss(LossTerm):
    """The segmentor's own losses on each labelled stream, logged as `source.decode.loss_ce` and so on.

    Args:
        dice: the weight of a Dice loss (Milletari et al., 2016), which brings small classes in early. A decode head
            that overrides mmseg's loss or prediction gets none.

    Example:
        terms=[dict(type='SupervisedLoss', dice=1.0)]
    """

    uses_target = False

    def __init__(self, dice: float = 0.0) -> None:
        super().__init__()
        self.dice = dice

    def forward(self, outputs: SegOutputs) -> Losses:
        losses = Losses()
        for stream in outputs.labelled:
            losses.update(named(stream, outputs.losses(stream)))
            if self.dice and is_plain(outputs.model.student):
                logits = merged_logits(outputs.student(stream).logits, outputs.view(stream).samples)
                losses[f'{stream}.loss_dice'] = self.dice * dice_loss(logits, outputs.labels(stream))
        return losses
