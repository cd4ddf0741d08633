"""Turning a prediction on the target into labels for the student."""

from typing import Any

import torch
import torch.nn.functional as F
from mmengine.structures import PixelData
from mmseg.registry import MODELS
from torch import Tensor, nn

from ..errors import InputError
from .layout import LayoutPrior, source_layout
from .passes import IGNORE, Pass, at_size, is_plain, known_at, labels_of, resized, run


def soft_cross_entropy(logits: Tensor, wanted: Tensor, counted: Tensor) -> Tensor:
    """-Σ wanted · log softmax(logits) on the `counted` cells, averaged over all cells as mmseg's losses are."""
    return -((wanted * logits.log_softmax(1)).sum(1) * counted).mean()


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
        layout: from 0, how strongly online labels avoid a class in the parts of the frame where the source has
            little of it; see `LayoutPrior`.
        class_mix: paste half of a source image's classes, with their true labels, onto each target image.
        soft: learn the online probabilities rather than their argmax, so that doubt is kept. A head with a loss of
            its own making gets the argmax.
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
    ) -> None:
        super().__init__()
        self.num_classes, self.online, self.loss_weight = num_classes, online, loss_weight
        self.threshold, self.class_mix, self.soft = threshold, class_mix, soft
        self.prior = LayoutPrior(num_classes, layout) if layout else None

    def learn_layout(self, source: Any) -> None:
        if self.prior:
            self.prior.learn(source_layout(source, self.num_classes))

    def _probabilities(self, logits: Tensor, carried: Tensor) -> Tensor:
        probabilities = logits.softmax(1)
        return self.prior(probabilities, at_size(carried, logits.shape[2:])) if self.prior else probabilities

    def labels(self, logits: Tensor, carried: Tensor) -> Tensor:
        """(N, H, W) online labels, ignored wherever the `carried` label map shows padding."""
        probabilities = self._probabilities(logits, carried).contiguous(memory_format=torch.channels_last)
        sureness, labels = resized(probabilities, carried.shape[1:]).max(1)
        return labels.masked_fill((carried == IGNORE) | (sureness < self.threshold), IGNORE)

    def mix(self, images: Tensor, labels: Tensor, source_images: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
        if not self.class_mix:
            return images, labels
        truth = _fitted(truth, labels, IGNORE)
        pasted = half_the_classes(truth, self.num_classes)
        mixed = torch.empty_like(images).copy_(torch.where(pasted[:, None], _fitted(source_images, images, 0), images))
        return mixed, torch.where(pasted, truth, labels)

    def teach(
        self, student: Any, images: Tensor, samples: list, logits: Tensor | None, source_images: Tensor, truth: Tensor
    ) -> Pass:
        """The student's pass over the target, with its unweighted losses. `logits` label it, if labels are online."""
        carried = labels_of(samples)
        soft = self.soft and logits is not None and is_plain(student.decode_head)
        if logits is None:
            if 'pseudo_label_path' not in samples[0]:
                raise InputError("self_training has online=False, so the target must be a 'PseudoLabelledFolder'.")
            labels = carried
        else:  # under soft labels, the head's own loss sees the pasted pixels alone
            labels = torch.full_like(carried, IGNORE) if soft else self.labels(logits, carried)
        images, labels = self.mix(images, labels, source_images, truth)
        for sample, label_map in zip(samples, labels, strict=True):
            sample.gt_sem_seg = PixelData(data=label_map[None])
        learned = run(student, images, samples, with_losses=True)
        if soft and logits is not None:
            wanted, size = self._probabilities(logits, carried), logits.shape[2:]
            counted = known_at(carried, size) & ~known_at(labels, size) & (wanted.amax(1) >= self.threshold)
            learned.losses['loss_soft'] = soft_cross_entropy(learned.logits, wanted, counted)
        if self.prior and logits is not None:
            learned.losses['layout_fit'] = self.prior.fit()
        return learned
