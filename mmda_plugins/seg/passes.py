"""Calling a stock segmentor's own `loss` and prediction, and keeping the features and logits that they compute."""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch
from mmengine.utils import apply_to
from torch import Tensor

from ..data.labels import IGNORE
from ..engine.attributes import evaluating, replaced
from ..engine.batch import Batch
from ..engine.terms import Step
from .anatomy import (
    auxiliary_heads,
    classifies_masks,
    has_plain_loss,
    is_plain,
    last_head,
    losses_of,
    scores_each_pixel,
)
from .maps import labels_of, resized


class Pass(NamedTuple):
    stages: tuple[Tensor, ...]  # the backbone's outputs
    logits: Tensor  # (N, K, h, w), at the head's own size; with gradients only if the network `is_plain`
    losses: dict[str, Tensor]


def _class_logits(logits: Tensor) -> Tensor:
    """A sigmoid head is a softmax over (0, z)."""
    return torch.cat([torch.zeros_like(logits), logits], 1) if logits.shape[1] == 1 else logits


def predicted_logits(network: Any, images: Tensor) -> Tensor:
    """Through the network's own `encode_decode`, at the images' size."""
    size = images.shape[2:]
    scores = network.encode_decode(images, [dict(img_shape=size, ori_shape=size, pad_shape=size) for _ in images])
    return scores.clamp(min=1e-8).log() if classifies_masks(network) else _class_logits(scores)


@torch.no_grad()
def predict_pass(network: Any, images: Tensor) -> Pass:
    stages: list = []
    with network.backbone.register_forward_hook(lambda layer, inputs, outputs: stages.append(outputs)):
        if is_plain(network):
            logits = _class_logits(network.decode_head(network.extract_feat(images)))
        else:  # some heads give other outputs in training mode
            with evaluating(network) if network.training else contextlib.nullcontext():
                logits = predicted_logits(network, images)
    return Pass(stages[-1], logits, {})


def _losses_without_accuracy(head: Any, logits: Tensor, samples: list) -> dict[str, Tensor]:
    """`BaseDecodeHead.loss_by_feat`, less the pixel accuracy, which on a CPU costs as much as the loss."""
    labels = labels_of(samples)
    logits = resized(logits.contiguous(), labels.shape[1:], head.align_corners)
    losses: dict[str, Any] = {}
    for loss in losses_of(head):
        value = loss(logits, labels, weight=None, ignore_index=head.ignore_index)
        losses[loss.loss_name] = losses.get(loss.loss_name, 0) + value
    return losses


def _head_losses(head: Any, seen: dict, logits: Tensor, samples: list) -> dict[str, Tensor]:
    """The quick form is used from the moment that it has given this head's own numbers."""
    seen[head], stock = logits, functools.partial(type(head).loss_by_feat, head)
    if not hasattr(head, 'skips_accuracy'):
        with torch.no_grad():
            own, quick = stock(logits, samples), _losses_without_accuracy(head, logits, samples)
        same = (name in quick and torch.allclose(value, quick[name]) for name, value in own.items() if 'loss' in name)
        head.skips_accuracy = head.sampler is None and all(same)
    return _losses_without_accuracy(head, logits, samples) if head.skips_accuracy else stock(logits, samples)


def loss_pass(network: Any, images: Tensor, samples: list, with_logits: bool = True) -> Pass:
    """The network's own `loss`. Without `with_logits`, a network that is not plain is spared a second pass for them."""
    stages: list = []
    seen: dict[Any, Tensor] = {}
    with contextlib.ExitStack() as stack:
        stack.enter_context(
            network.backbone.register_forward_hook(lambda layer, inputs, outputs: stages.append(outputs))
        )
        for head in filter(scores_each_pixel, (last_head(network), *auxiliary_heads(network).values())):
            stack.enter_context(replaced(head, loss_by_feat=functools.partial(_head_losses, head, seen)))
        losses = network.loss(images, samples)
    if is_plain(network):
        return Pass(stages[-1], _class_logits(seen[network.decode_head]), losses)
    return Pass(stages[-1], predict_pass(network, images).logits if with_logits else images.new_empty(0), losses)


def joint_outputs(network: Any, batches: list[Tensor]) -> list[dict[Any, Any]]:
    """For each batch, what the backbone, the neck and each plain head give when they see all the batches as one."""
    outputs = {network.backbone: (features := network.backbone(torch.cat(batches)))}
    if network.with_neck:
        outputs[network.neck] = features = network.neck(features)
    plain = [head for head in auxiliary_heads(network).values() if has_plain_loss(head)]
    outputs.update({head: head(features) for head in plain + [network.decode_head] * is_plain(network)})
    sizes = [len(images) for images in batches]
    ends = list(itertools.accumulate(sizes))

    def part(values: Any, rows: slice) -> Any:
        return apply_to(values, lambda value: torch.is_tensor(value) and len(value) == ends[-1], lambda x: x[rows])

    parts = (slice(end - size, end) for size, end in zip(sizes, ends, strict=True))
    return [{layer: part(values, rows) for layer, values in outputs.items()} for rows in parts]


class SegStep(Step):
    def __init__(self, model: Any, batches: Mapping[str, Batch]) -> None:
        super().__init__(model, batches)
        self._labelled: dict[str, Pass] = {}
        self.weak_passes: dict[bool, Pass] = {}  # by whether the teacher made them
        self._joint: dict[str, dict] = {}

    @contextlib.contextmanager
    def sharing_statistics(self, stream: str) -> Iterator[None]:
        """A block for the student's pass over a stream. Under `joint_batch` it gets its part of one pass over all."""
        term = self.model.self_training
        streams = self.labelled + ['target'] * bool(self.target_weight and term and not term.class_mix)
        if self.model.joint_batch and streams[1:] and not self._joint:
            outputs = joint_outputs(self.model.student, [self.batches[name].images for name in streams])
            self._joint = dict(zip(streams, outputs, strict=True))
        with contextlib.ExitStack() as stack:
            for layer, values in self._joint.get(stream, {}).items():
                stack.enter_context(replaced(layer, forward=lambda *inputs, values=values: values))
            yield

    def labels(self, stream: str) -> Tensor:
        """A labelled stream's maps, with 255 for whatever value the decode head ignores."""
        labels = labels_of(self.batches[stream].samples)
        ignore_index = getattr(last_head(self.model.student), 'ignore_index', IGNORE)
        return labels if ignore_index == IGNORE else labels.masked_fill(labels == ignore_index, IGNORE)

    @functools.cached_property
    def target_map(self) -> Tensor:
        """255 on the target's padding; elsewhere its stored pseudo-labels, or 0."""
        return labels_of(self.weak.samples)

    def labelled_pass(self, stream: str) -> Pass:
        if stream not in self._labelled:
            images, samples, _ = self.batches[stream]
            with_logits = bool(self.model.discriminator and self.target_weight)
            with self.sharing_statistics(stream):
                self._labelled[stream] = loss_pass(self.model.student, images, samples, with_logits)
        return self._labelled[stream]

    def weak_pass(self, by_teacher: bool) -> Pass:
        if by_teacher not in self.weak_passes:
            network = self.model.teacher if by_teacher else self.model.student
            self.weak_passes[by_teacher] = predict_pass(network, self.weak.images)
        return self.weak_passes[by_teacher]
