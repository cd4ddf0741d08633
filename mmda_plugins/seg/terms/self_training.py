"""The student's loss on the target's pseudo-labels."""

from collections.abc import Sequence

import torch
from mmseg.registry import MODELS
from torch import Tensor

from ...data.labels import IGNORE
from ...engine.parts import Losses, LossTerm, named
from ..class_mix import class_mix
from ..maps import known_at, resized
from ..networks import class_weight, is_plain
from ..outputs import SegOutputs
from ..passes import forward_pass
from ..unlisted import merged_logits


def soft_cross_entropy(
    logits: Tensor, wanted: Tensor, counted: Tensor, weight: Sequence[float] | None = None
) -> Tensor:
    """-Σ weight · wanted · log softmax(logits) on the `counted` cells, averaged over all cells as mmseg's losses are.

    The classes' weights are scaled to a mean of 1 under `wanted`.
    """
    if weight is not None:
        wanted = wanted * logits.new_tensor(weight).view(-1, 1, 1)
        wanted = wanted / wanted.sum(1).mean()
    return -((wanted * logits.log_softmax(1)).sum(1) * counted).mean()


@MODELS.register_module()
class SelfTraining(LossTerm):
    """The student's loss on the pseudo-labels. The defaults are TransDA's (Chen et al., 2022): its own losses, unmixed.

    Args:
        loss_weight: of the target's segmentation losses.
        soft: learn the labeller's probabilities rather than their argmax, so that doubt is kept. A decode head that
            overrides mmseg's loss or prediction gets the argmax, and so do stored labels.
        class_mix: paste half of a labelled image's classes, with their true labels, onto each target image, as in DACS
            (Tranheden et al., 2021).
        online: False makes the model's labeller a `StoredLabeller`.
        threshold: that of the labeller.

    Example:
        self_training=dict(online=False), or terms=[dict(type='SupervisedLoss'), dict(type='SelfTraining', soft=True)]
    """

    def __init__(
        self,
        loss_weight: float = 1.0,
        soft: bool = False,
        class_mix: bool = False,
        online: bool = True,
        threshold: float = 0.0,
    ) -> None:
        super().__init__()
        self.loss_weight, self.soft, self.class_mix = loss_weight, soft, class_mix
        self.online, self.threshold = online, threshold

    def labeller_options(self) -> dict:
        if not self.online:
            return dict(type='StoredLabeller')
        return dict(threshold=self.threshold) if self.threshold else {}

    def forward(self, outputs: SegOutputs) -> Losses:
        if not outputs.model.labeller.label_weight:
            return {}
        student, pseudo = outputs.model.student, outputs.pseudo_labels()
        probabilities = pseudo.probabilities if self.soft and is_plain(student) else None
        if self.class_mix and outputs.labelled:
            # Under soft labels, the head's own losses see the pasted pixels alone.
            labels = pseudo.labels if probabilities is None else torch.full_like(pseudo.given, IGNORE)
            donor = outputs.labelled[outputs.model.target_weight.iteration % len(outputs.labelled)]
            images, samples = outputs.view('target')
            images, labels = class_mix(
                images, labels, outputs.view(donor).images, outputs.labels(donor), outputs.model.num_classes
            )
            done, pasted = forward_pass(student, images), known_at(labels, pseudo.cells.shape[1:])
            losses = outputs.losses_on(done, samples, labels)
        else:
            done, pasted = outputs.student('target'), torch.zeros_like(pseudo.cells, dtype=torch.bool)
            losses = outputs.losses('target') if probabilities is None else {}
        if probabilities is not None:
            counted = (pseudo.cells != IGNORE) & ~pasted
            logits = resized(done.logits, probabilities.shape[2:], student.align_corners)
            logits = merged_logits(logits, outputs.view('target').samples)
            losses = dict(losses, loss_soft=soft_cross_entropy(logits, probabilities, counted, class_weight(student)))
        weight = self.loss_weight * outputs.target_weight * outputs.model.labeller.label_weight
        return named('target', losses, weight)
