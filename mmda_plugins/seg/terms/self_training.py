"""The student's loss on the target's pseudo-labels."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.structures import PixelData
from mmseg.registry import MODELS
from torch import Tensor

from ...data.labels import IGNORE
from ...data.streams import DomainStreams
from ...engine.terms import LossTerm, named
from ...errors import InputError
from ..anatomy import auxiliary_heads, class_weight, classifies_masks, is_plain, last_head, scores_each_pixel
from ..class_mix import class_mix
from ..ignoring import careless_losses, ignoring, without_image_losses
from ..labeller import PixelLabeller, sharpened
from ..layout import LayoutPrior
from ..maps import class_counts, known_at, likeliest
from ..passes import Pass, SegStep, loss_pass, predicted_logits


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
    """How the student learns from pseudo-labels. The defaults are TransDA's: every pixel's argmax, unmixed.

    Args:
        num_classes: K; `MomentumSegmentor` fills it in.
        online: label each batch as it comes. Otherwise the target is a `PseudoLabelledFolder`.
        loss_weight: of the target's segmentation losses.
        threshold: ignore pixels whose online label is less confident than this.
        layout: from 0, how strongly online labels avoid a class in the parts of the frame where the source has
            little of it; see `LayoutPrior`.
        class_mix: paste half of a labelled image's classes, with their true labels, onto each target image.
        soft: learn the online probabilities rather than their argmax, so that doubt is kept. A decode head that
            overrides mmseg's loss or prediction gets the argmax.
        sharpen: make the online probabilities surer, keeping each class's share; see `sharpened`. It is for a run
            without labels, in which doubt would otherwise spread until thin classes are lost.
    """

    def __init__(
        self,
        num_classes: int,
        online: bool = True,
        loss_weight: float = 1.0,
        threshold: float = 0.0,
        layout: float = 0.0,
        class_mix: bool = False,
        soft: bool = False,
        sharpen: bool = False,
    ) -> None:
        super().__init__()
        self.num_classes, self.online, self.loss_weight = num_classes, online, loss_weight
        self.class_mix, self.soft, self.sharpen = class_mix, soft, sharpen
        self.prior = LayoutPrior(num_classes, layout) if layout else None
        self.labeller = PixelLabeller(threshold, [self.prior] if self.prior else [])
        self._careless: list = []

    def prepare(self, model: Any, streams: DomainStreams) -> None:
        self._careless = careless_losses(model.student)
        self.labeller.align_corners = model.student.align_corners

    def student_pass(self, student: Any, images: Tensor, samples: list, labels: Tensor) -> Pass:
        """With the student's own losses on `labels`, wherever those can leave ignored pixels out."""
        if classifies_masks(student):  # its own loss would teach an ignored pixel as part of no mask
            losses = F.cross_entropy(predicted_logits(student, images), labels, ignore_index=IGNORE, reduction='none')
            return Pass((), images.new_empty(0), {'decode.loss_ce': losses.mean()})
        for sample, label_map in zip(samples, labels[:, None], strict=True):
            sample.gt_sem_seg = PixelData(data=label_map)
            sample.gt_edge_map = PixelData(data=label_map.new_tensor(IGNORE).expand_as(label_map))  # for PIDNet
        with ignoring(self._careless), without_image_losses(last_head(student), samples):
            done = loss_pass(student, images, samples, with_logits=False)
        # An auxiliary head with targets of its own, such as edges, would find them at the rim of what is ignored.
        others = [name for name, head in auxiliary_heads(student).items() if not scores_each_pixel(head)]
        return done._replace(
            losses={key: value for key, value in done.losses.items() if key.split('.')[0] not in others}
        )

    def forward(self, step: SegStep) -> dict[str, Tensor]:
        if not step.target_weight:
            return {}
        model, (images, samples, _), labels = step.model, step.target, step.target_map
        soft = self.soft and self.online and is_plain(model.student)
        if self.online:
            probabilities = self.labeller.probabilities(step.weak_pass(by_teacher=model.mopl).logits, step.weak)
            if self.sharpen:
                probabilities = sharpened(probabilities, known_at(labels, probabilities.shape[2:]))
            # Under soft labels, the head's own losses see the pasted pixels alone.
            labels = torch.full_like(labels, IGNORE) if soft else self.labeller.labels(probabilities, labels)
        elif 'pseudo_label_path' not in samples[0]:
            raise InputError("self_training has online=False, so the target must be a 'PseudoLabelledFolder'.")
        taught = labels[:, ::4, ::4]
        if mixed := self.class_mix and bool(step.labelled):
            donor = step.labelled[model.target_weight.iteration % len(step.labelled)]
            images, labels = class_mix(images, labels, step.batches[donor].images, step.labels(donor), self.num_classes)
        with step.sharing_statistics('target'):
            done = self.student_pass(model.student, images, samples, labels)
        losses = dict(done.losses)
        if soft:
            size, confident = probabilities.shape[2:], probabilities.amax(1) >= self.labeller.threshold
            counted = known_at(step.target_map, size) & ~known_at(labels, size) & confident
            losses['loss_soft'] = soft_cross_entropy(done.logits, probabilities, counted, class_weight(model.student))
            taught = likeliest(probabilities, step.target_map).masked_fill(~counted, IGNORE)
        model.pseudo_counts += class_counts(taught, self.num_classes)
        if self.prior and self.online:
            losses['layout_fit'] = self.prior.fit()
        if not mixed and is_plain(model.student):  # this pass can stand in for one of the student over the weak view
            step.weak_passes.setdefault(False, done)
        return named('target', losses, self.loss_weight * step.target_weight)
