"""Keeping ignored pixels out of any loss.

Most pixels of a pseudo-label map may be ignored. mmseg's `DiceLoss` reads such a pixel as "none of the classes", and
its `CrossEntropyLoss` fails on one if it has class weights.
"""

import contextlib
import copy
from collections.abc import Callable, Iterator
from typing import Any

import torch
from mmengine.structures import PixelData
from mmseg.models import EncoderDecoder
from mmseg.structures import SegDataSample
from torch import Tensor, nn

from ..data.labels import IGNORE
from ..engine.attributes import replaced
from .networks import losses_of, scores_each_pixel


def leaves_ignored_pixels_alone(loss: nn.Module, channels: int, ignore_index: int) -> bool:
    """Try the loss on a tiny map whose last row is ignored."""
    logits = torch.linspace(-1, 1, 4 * channels).view(1, channels, 2, 2).requires_grad_()
    try:
        with torch.enable_grad():
            value = copy.deepcopy(loss).cpu()(logits, torch.tensor([[[0, 1], [IGNORE] * 2]]), ignore_index=ignore_index)
            return not torch.autograd.grad(value, logits)[0][:, :, 1].any()
    except (IndexError, RuntimeError, TypeError, ValueError, AssertionError):
        return False


def on_known_pixels(loss: Callable) -> Callable:
    """The loss of the pixels that are not ignored, laid out as one row, times their share of all pixels."""

    def forward(logits: Tensor, labels: Tensor, weight: Tensor | None = None, **options: Any) -> Tensor:
        known = labels != IGNORE
        if weight is not None:
            options['weight'] = weight
        if logits.dim() != labels.dim() + 1 or known.all():
            return loss(logits, labels, **options)
        if options.get('reduction_override') == 'none':
            return loss(logits, labels * known, **options) * known
        if not known.any():
            return logits.sum() * 0
        if weight is not None:
            options['weight'] = weight[known][None, None]
        row = logits.movedim(1, -1)[known].T[None, :, None].contiguous()  # (1, K, 1, M)
        return loss(row, labels[known][None, None], **options) * known.float().mean()

    return forward


def losses_that_read_ignored(network: EncoderDecoder) -> list:
    """The network's losses that ignored pixels would reach."""
    found = (
        loss
        for head in network.modules()
        for loss in losses_of(head)
        if not leaves_ignored_pixels_alone(loss, head.out_channels, head.ignore_index)
    )
    return list(dict.fromkeys(found))


@contextlib.contextmanager
def ignoring(losses: list) -> Iterator[None]:
    """Have each of `losses` see only the pixels that are not ignored."""
    with contextlib.ExitStack() as stack:
        for loss in losses:
            stack.enter_context(replaced(loss, forward=on_known_pixels(loss.forward)))
        yield


def _all_ignored(sample: SegDataSample) -> Any:
    made = sample.clone()
    made.gt_sem_seg = PixelData(data=torch.full_like(sample.gt_sem_seg.data, IGNORE))
    return made


def without_image_losses(head: nn.Module, samples: list) -> contextlib.AbstractContextManager:
    """Drop the head's losses that remain when every pixel is ignored.

    EncNet has one, on which classes an image holds. It would teach that a class under the threshold is absent.
    """
    original = head.loss_by_feat

    def loss_by_feat(*given: Any) -> dict[str, Tensor]:
        if not hasattr(head, 'image_losses'):
            with torch.no_grad():
                blind = original(*(list(map(_all_ignored, part)) if part is samples else part for part in given))
            head.image_losses = {name for name, value in blind.items() if 'loss' in name and value > 0}
        return {name: value for name, value in original(*given).items() if name not in head.image_losses}

    return contextlib.nullcontext() if scores_each_pixel(head) else replaced(head, loss_by_feat=loss_by_feat)
