"""Not teaching a segmentor that pixels are background because their class was not labelled.

Such a pixel is of the background or of any unlisted class, so the loss is taken on the sum of their probabilities, as
by Cermelli et al., "Modeling the Background for Incremental Learning in Semantic Segmentation" (2020).
"""

import contextlib
from collections.abc import Callable, Iterator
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


def _is_partial(sample: SegDataSample) -> bool:
    return bool(sample.get('unlisted')) and sample.background != IGNORE


def merged_logits(logits: Tensor, samples: list) -> Tensor:
    """(N, K, ...), with the probability of each sample's unlisted classes moved to its background."""
    if not any(map(_is_partial, samples)):
        return logits
    merged = logits.clone()
    for index, sample in enumerate(samples):
        if _is_partial(sample):
            merged[index, sample.unlisted] = NEVER
            merged[index, sample.background] = torch.logsumexp(logits[index, [sample.background, *sample.unlisted]], 0)
    return merged


@contextlib.contextmanager
def sparing_unlisted(network: EncoderDecoder, samples: list) -> Iterator[None]:
    """A block for the network's `loss` on samples whose labels may say nothing about some classes."""

    def on_merged(loss: Callable) -> Callable:
        def forward(logits: Tensor, *args: Any, **kwargs: Any) -> Tensor:
            is_by_class = logits.shape[:2] == (len(samples), network.num_classes)  # a map of edges is not
            return loss(merged_logits(logits, samples) if is_by_class else logits, *args, **kwargs)

        return forward

    with contextlib.ExitStack() as stack:
        if any(map(_is_partial, samples)):
            losses = dict.fromkeys(loss for head in network.modules() for loss in losses_of(head))
            if not losses:
                raise InputError(
                    f'{type(network.decode_head).__name__} would learn the classes that the labels do not list as '
                    'background. Label every class in those images, and list each in the labels or a classes.txt.'
                )
            for loss in losses:
                stack.enter_context(replaced(loss, forward=on_merged(loss.forward)))
        yield
