"""Not teaching a segmentor that pixels are background because their class was not labelled.

Such a pixel is of the background or of any unlisted class, so the loss is taken on the sum of their probabilities, as
by Cermelli et al., "Modeling the Background for Incremental Learning in Semantic Segmentation" (2020). The same is
done for each of a model's `class_groups`.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from mmseg.models import EncoderDecoder
from mmseg.structures import SegDataSample
from torch import Tensor

from ..data.labels import IGNORE
from ..engine.attributes import replaced
from ..errors import InputError
from .networks import losses_of

NEVER = -1e4  # a logit that half precision holds


def _groups(sample: SegDataSample) -> list[list[int]]:
    """The classes that its labels do not tell apart. The first of each list stands for the others."""
    is_partial = bool(sample.get('unlisted')) and sample.background != IGNORE
    groups = [[sample.background, *sample.unlisted]] if is_partial else []
    return groups + [group for group in sample.get('class_groups', ()) if len(group) > 1]


def merged_logits(logits: Tensor, samples: list) -> Tensor:
    """(N, K, ...), with the probability of the classes that a sample does not tell apart moved to the first of them."""
    if not any(map(_groups, samples)):
        return logits
    merged = []
    for own, sample in zip(logits, samples, strict=True):
        for group in _groups(sample):
            total, own = torch.logsumexp(own[group], 0), own.clone()
            own[group] = NEVER
            own[group[0]] = total
        merged.append(own)
    return torch.stack(merged)


def merged_labels(labels: Tensor, groups: Sequence[Sequence[int]]) -> Tensor:
    """With each group's first class in the place of its others."""
    for group in (group for group in groups if len(group) > 1):
        labels = labels.masked_fill(torch.isin(labels, labels.new_tensor(group)), group[0])
    return labels


@contextlib.contextmanager
def sparing_unlisted(network: EncoderDecoder, samples: list) -> Iterator[None]:
    """A block for the network's `loss` on samples whose labels may say nothing about some classes."""

    def on_merged(loss: Callable) -> Callable:
        def forward(logits: Tensor, *args: Any, **kwargs: Any) -> Tensor:
            is_by_class = logits.shape[:2] == (len(samples), network.num_classes)  # a map of edges is not
            return loss(merged_logits(logits, samples) if is_by_class else logits, *args, **kwargs)

        return forward

    with contextlib.ExitStack() as stack:
        if any(map(_groups, samples)):
            losses = dict.fromkeys(loss for head in network.modules() for loss in losses_of(head))
            if not losses:
                raise InputError(
                    f'{type(network.decode_head).__name__} would learn the classes that the labels do not list as '
                    'background. Label every class in those images, and list each in the labels or a classes.txt.'
                )
            for loss in losses:
                stack.enter_context(replaced(loss, forward=on_merged(loss.forward)))
        yield
