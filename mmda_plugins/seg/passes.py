"""A segmentor's pass over some images, through its own `extract_feat`, and its own `loss` on that pass."""

import contextlib
import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from mmengine.utils import apply_to
from mmseg.models.segmentors import EncoderDecoder
from mmseg.utils import SampleList
from torch import Tensor, nn

from ..engine.attributes import evaluating, replaced
from ..engine.parts import Losses
from ..engine.step_outputs import given_features
from .networks import classifies_masks, is_plain


def _class_logits(logits: Tensor) -> Tensor:
    """A sigmoid head is a softmax over (0, z)."""
    return torch.cat([torch.zeros_like(logits), logits], 1) if logits.shape[1] == 1 else logits


def predicted_logits(network: EncoderDecoder, images: Tensor) -> Tensor:
    """Through the network's own `encode_decode`, at the images' size."""
    size = images.shape[2:]
    scores = network.encode_decode(images, [dict(img_shape=size, ori_shape=size, pad_shape=size) for _ in images])
    return scores.clamp(min=1e-8).log() if classifies_masks(network) else _class_logits(scores)


@dataclass
class SegPass:
    network: EncoderDecoder
    images: Tensor
    stages: tuple[Tensor, ...]  # what the backbone gives
    features: Any  # what `extract_feat` gives
    heads: dict[nn.Module, Tensor]  # what some of the heads make of the features
    has_gradients: bool

    @functools.cached_property
    def logits(self) -> Tensor:
        """(N, K, h, w), at the decode head's own size."""
        network = self.network
        if is_plain(network):
            return _class_logits(self.heads[network.decode_head])
        # Other heads, and some backbones, give other outputs in training mode.
        mode = evaluating(network) if network.training else given_features(network, self.images, self.features)
        with mode, torch.set_grad_enabled(self.has_gradients):
            return predicted_logits(network, self.images)

    def _forward(self, head: nn.Module, own_forward: Callable, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        return self.heads[head] if inputs is self.features else own_forward(inputs, *args, **kwargs)

    def losses(self, samples: SampleList) -> Losses:
        """The network's own `loss`, which is handed what this pass has computed already."""
        with contextlib.ExitStack() as stack:
            stack.enter_context(given_features(self.network, self.images, self.features))
            for head in self.heads:
                stack.enter_context(replaced(head, forward=functools.partial(self._forward, head, head.forward)))
            return self.network.loss(self.images, samples)


def forward_pass(network: EncoderDecoder, images: Tensor, other_heads: tuple[nn.Module, ...] = ()) -> SegPass:
    """Run the features, the decode head if the network `is_plain`, and `other_heads`."""
    stages: list = []
    with network.backbone.register_forward_hook(lambda layer, inputs, outputs: stages.append(outputs)):
        features = network.extract_feat(images)
    heads = (network.decode_head, *other_heads) if is_plain(network) else other_heads
    outputs = {head: head(features) for head in heads}
    return SegPass(network, images, stages[-1], features, outputs, torch.is_grad_enabled())


@torch.no_grad()
def predict_pass(network: EncoderDecoder, images: Tensor) -> SegPass:
    return forward_pass(network, images)


def split_pass(joint: SegPass, batches: list[Tensor]) -> list[SegPass]:
    """Each batch's part of a pass over all of them."""

    def part(values: Any, rows: slice) -> Any:
        return apply_to(values, lambda x: torch.is_tensor(x) and len(x) == len(joint.images), lambda x: x[rows])

    ends = itertools.accumulate(map(len, batches))
    return [
        SegPass(
            joint.network,
            images,
            *part([joint.stages, joint.features, joint.heads], slice(end - len(images), end)),  # type: ignore[call-arg]
            joint.has_gradients,
        )
        for images, end in zip(batches, ends, strict=True)
    ]
