"""Running a stock segmentor so that one pass gives its features, its logits and its losses."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.models.segmentors import EncoderDecoder
from torch import Tensor, nn

from ..data.checks import IGNORE
from .adversarial import masked_mean


class Pass(NamedTuple):
    stages: tuple[Tensor, ...]  # the backbone's outputs
    logits: Tensor  # (N, K, h, w), at the head's own size; with gradients only if the head `is_plain`
    losses: dict[str, Tensor]


def labels_of(samples: list) -> Tensor:
    return torch.cat([sample.gt_sem_seg.data for sample in samples])  # (N, H, W)


def class_counts(labels: Tensor, classes: int) -> Tensor:
    """Pixels by class, with no host synchronisation. Ignored pixels are not counted."""
    labels = labels.flatten().clamp(max=classes)
    return labels.new_zeros(classes + 1).scatter_add_(0, labels, torch.ones_like(labels))[:classes]


def resized(maps: Tensor, size: Any, align_corners: bool = False) -> Tensor:
    if maps.shape[2:] == tuple(size):
        return maps
    return F.interpolate(maps, size, mode='bilinear', align_corners=align_corners)


def at_size(labels: Tensor, size: Any) -> Tensor:
    """(N, h, w): the label at the centre of each cell of a smaller map."""
    return F.interpolate(labels[:, None].to(torch.uint8), size, mode='nearest-exact')[:, 0]


def known_at(labels: Tensor, size: Any) -> Tensor:
    """(N, h, w): the cells of a smaller map whose centre is neither padding nor ignored."""
    return at_size(labels, size) != IGNORE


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


def is_plain(head: Any) -> bool:
    """Whether the head's logits are its `forward`, and its loss the stock one on those."""
    return (
        isinstance(head, BaseDecodeHead)
        and head.sampler is None
        and all(
            getattr(type(head), name) is getattr(BaseDecodeHead, name) for name in ('loss', 'loss_by_feat', 'predict')
        )
    )


def _head_losses(head: Any, logits: Tensor, labels: Tensor, prefix: str) -> dict[str, Tensor]:
    """`BaseDecodeHead.loss_by_feat`, less the pixel accuracy, which on a CPU costs as much as the loss."""
    logits = resized(logits.float().contiguous(), labels.shape[1:], head.align_corners)
    losses: dict[str, Any] = {}
    for loss in head.loss_decode if isinstance(head.loss_decode, nn.ModuleList) else [head.loss_decode]:
        name = f'{prefix}.{loss.loss_name}'
        losses[name] = losses.get(name, 0) + loss(logits, labels, weight=None, ignore_index=head.ignore_index)
    return losses


def run(network: Any, images: Tensor, samples: list, with_losses: bool = False, dice: float = 0.0) -> Pass:
    """One pass; `with_losses` scores it against the samples' label maps, with a Dice term of weight `dice`."""
    stages = network.backbone(images)
    features = network.neck(stages) if network.with_neck else stages
    head, losses = network.decode_head, {}
    if is_plain(head):
        logits = head(features)
        if with_losses:
            losses = _head_losses(head, logits, labels_of(samples), 'decode')
    else:
        if with_losses:
            losses = network._decode_head_forward_train(features, samples)
        logits = _predicted(network, images, features)
    if with_losses and network.with_auxiliary_head:
        auxiliary = network.auxiliary_head
        if is_plain(auxiliary):
            losses.update(_head_losses(auxiliary, auxiliary(features), labels_of(samples), 'aux'))
        else:
            losses.update(network._auxiliary_head_forward_train(features, samples))
    logits = logits.float()
    if logits.shape[1] == 1:  # a sigmoid head is a softmax over (0, z)
        logits = torch.cat([torch.zeros_like(logits), logits], 1)
    if with_losses and dice and is_plain(head):
        losses['loss_dice'] = dice * dice_loss(logits, labels_of(samples))
    return Pass(tuple(stages), logits, losses)


@torch.no_grad()
def _predicted(network: Any, images: Tensor, features: Any) -> Tensor:
    """The logits of a head with a loss or prediction of its own, taken without touching its BatchNorm."""
    head, size = network.decode_head, images.shape[2:]
    metas = [dict(img_shape=size, ori_shape=size, pad_shape=size) for _ in images]
    modes = {module: module.training for module in network.modules()}
    network.eval()
    try:
        if type(network).encode_decode is EncoderDecoder.encode_decode:
            return head.predict(features, metas, network.test_cfg)
        return network.encode_decode(images, metas)
    finally:
        for module, mode in modes.items():
            module.training = mode
