"""Not teaching a detector that objects are background because their class was not labelled."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from mmdet.models import SSDHead
from torch import Tensor

from ..engine.attributes import replaced

CLASS_LOSSES = ('loss_cls', 'loss_center_heatmap', 'loss_heatmap')
OBJECTNESS_LOSSES = ('loss_obj', 'loss_conf')
NEVER = -1e4  # a logit that half precision holds


def _merged(logits: Tensor, labels: Tensor, classes: int, unlisted: Sequence[int]) -> Tensor:
    """For a softmax over (N, K + 1): what is not labelled is background, which comes last, or any unlisted class."""
    merged = logits.clone()
    merged[:, unlisted] = NEVER
    merged[:, classes] = logits[:, [*unlisted, classes]].logsumexp(1)
    return torch.where((labels == classes)[:, None], merged, logits)


def _only_rising(scores: Tensor, unlisted: Sequence[int]) -> Tensor:
    """For scores (N, K, ...) that are each a class's own: no gradient lowers those of the unlisted classes."""

    def hook(gradient: Tensor) -> Tensor:
        gradient = gradient.clone()
        gradient[:, unlisted] = gradient[:, unlisted].clamp(max=0)
        return gradient

    scores = scores.clone()
    scores.register_hook(hook)
    return scores


def _class_loss(loss: Any, classes: int, unlisted: Sequence[int]) -> Callable:
    stock, is_softmax = loss.forward, not getattr(loss, 'use_sigmoid', True)

    def forward(scores: Tensor, target: Any, *args: Any, **kwargs: Any) -> Tensor:
        if is_softmax:
            scores = _merged(scores, target, classes, unlisted)
        elif scores.requires_grad and scores.shape[1] in (classes, classes + 1):
            scores = _only_rising(scores, unlisted)
        return stock(scores, target, *args, **kwargs)

    return forward


def _ssd_loss(head: SSDHead, unlisted: Sequence[int]) -> Callable:
    """SSD takes its cross-entropy itself, and has no module for it."""
    stock = head.loss_by_feat_single

    def single(scores: Tensor, boxes: Tensor, anchors: Tensor, labels: Tensor, *args: Any, **kwargs: Any) -> Any:
        return stock(_merged(scores, labels, head.num_classes, unlisted), boxes, anchors, labels, *args, **kwargs)

    return single


def _nothing(loss: Callable, *args: Any, **kwargs: Any) -> Tensor:
    return loss(*args, **kwargs) * 0


@contextlib.contextmanager
def sparing_unlisted(detector: Any, samples: list) -> Iterator[None]:
    """A block for the detector's `loss` on samples whose labels may say nothing about some classes.

    The losses on whether there is any object at all are left out, as the labels cannot tell where there is none.
    """
    unlisted = sorted({label for sample in samples for label in sample.get('unlisted', ())})
    with contextlib.ExitStack() as stack:
        for head in detector.modules() if unlisted else ():
            if isinstance(head, SSDHead):
                stack.enter_context(replaced(head, loss_by_feat_single=_ssd_loss(head, unlisted)))
            for name, loss in head.named_children():
                if name in OBJECTNESS_LOSSES or name in CLASS_LOSSES and head.num_classes == 1:  # as an RPN has
                    stack.enter_context(replaced(loss, forward=functools.partial(_nothing, loss.forward)))
                elif name in CLASS_LOSSES:
                    stack.enter_context(replaced(loss, forward=_class_loss(loss, head.num_classes, unlisted)))
        yield
