"""Not teaching a detector that objects are background because their class was not labelled."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from mmdet.models import BaseDetector, SSDHead
from torch import Tensor, nn

from ..engine.attributes import replaced
from ..errors import InputError

CLASS_LOSSES = ('loss_cls', 'initial_loss_cls', 'loss_center_heatmap', 'loss_heatmap')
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


class _Sparing:
    """Stand-ins for a detector's classification losses."""

    def __init__(self, unlisted: Sequence[int]) -> None:
        self.unlisted, self.was_used = unlisted, False

    def class_loss(self, loss: nn.Module, classes: int) -> Callable:
        original, is_softmax = loss.forward, not getattr(loss, 'use_sigmoid', True)

        def forward(scores: Tensor, target: Any, *args: Any, **kwargs: Any) -> Tensor:
            self.was_used = True
            if is_softmax:
                scores = _merged(scores, target, classes, self.unlisted)
            elif scores.requires_grad and scores.shape[1] in (classes, classes + 1):
                scores = _only_rising(scores, self.unlisted)
            return original(scores, target, *args, **kwargs)

        return forward

    def ssd_loss(self, head: SSDHead) -> Callable:
        """SSD takes its cross-entropy itself, and has no module for it."""
        original = head.loss_by_feat_single

        def single(scores: Tensor, boxes: Tensor, anchors: Tensor, labels: Tensor, *args: Any, **kwargs: Any) -> Any:
            self.was_used = True
            scores = _merged(scores, labels, head.num_classes, self.unlisted)
            return original(scores, boxes, anchors, labels, *args, **kwargs)

        return single


def _nothing(loss: Callable, *args: Any, **kwargs: Any) -> Tensor:
    return loss(*args, **kwargs) * 0


@contextlib.contextmanager
def sparing_unlisted(detector: BaseDetector, samples: list) -> Iterator[None]:
    """A block for the detector's `loss` on samples whose labels may say nothing about some classes.

    The losses on whether there is any object at all are left out, as the labels cannot tell where there is none.
    """
    sparing = _Sparing(sorted({label for sample in samples for label in sample.get('unlisted', ())}))
    with contextlib.ExitStack() as stack:
        for head in detector.modules() if sparing.unlisted else ():
            if isinstance(head, SSDHead):
                stack.enter_context(replaced(head, loss_by_feat_single=sparing.ssd_loss(head)))
            for name, loss in head.named_children():
                if name in OBJECTNESS_LOSSES or name in CLASS_LOSSES and head.num_classes == 1:  # as an RPN has
                    stack.enter_context(replaced(loss, forward=functools.partial(_nothing, loss.forward)))
                elif name in CLASS_LOSSES:
                    stack.enter_context(replaced(loss, forward=sparing.class_loss(loss, head.num_classes)))
        yield
    if sparing.unlisted and not sparing.was_used:
        raise InputError(
            f'The loss of this {type(detector).__name__} would teach the classes that the labels do not list as '
            'background. Label every class in those images, and list each in the labels or a classes.txt.'
        )
