"""Running the user's network in batches and in a quicker form, once that has given the network's own results."""

import contextlib
import copy
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from mmcv.cnn import fuse_conv_bn
from mmengine.model import BaseModel
from mmengine.structures import BaseDataElement
from torch import Tensor

from ..engine.memory_format import set_memory_format, takes_channels_last
from ..engine.precision import MixedPrecision, half_type
from ..formats.predictions import size_within
from ..task import Task
from .drawing import SIDE

# In one batch. A CPU gains nothing once the maps leave its cache, and a GPU is given four frames of 1333x768.
CPU_PIXELS, GPU_PIXELS = 2**18, 2**22
GATHERED = 4  # batches' worth of images, among which those of one shape are put together
ROUNDING = 0.02  # the share of a prediction, or of its features, that may differ in a trial


class Inference(NamedTuple):
    """Of one image."""

    result: BaseDataElement  # as the toolbox gives it
    features: list[Tensor]  # the mean of each of the backbone's maps; empty unless they were asked for


def _maps(output: Any) -> Iterator[Tensor]:
    if isinstance(output, list | tuple):
        for part in output:
            yield from _maps(part)
    elif isinstance(output, Tensor) and output.dim() == 4:
        yield output


def _pixels(data: dict, side: int | None) -> int:
    """Of the network's input, unless its result would take more memory: a pixel of that takes about a fifth."""
    result = size_within(data['data_samples'].ori_shape[:2], side)
    return max(math.prod(data['inputs'].shape[-2:]), math.prod(result) // 5)


class QuickNetwork:
    """A network's own `test_step`, on what a test pipeline gives. The network that is passed in is not changed.

    The first image goes through it alone, and then in a batch through a copy with folded BatchNorm and channels-last
    weights. The copy takes its place only if the two agree.

    Args:
        classes: how many of its outputs have names.
        amp: mixed precision, as in training.
    """

    def __init__(self, network: BaseModel, task: Task, classes: int, amp: bool = False) -> None:
        self.network, self.task, self.classes = network, task, classes
        self.device = network.data_preprocessor.device.type
        self.half_type, self.precision = half_type(amp, self.device), MixedPrecision()
        self.batch_pixels, self.is_tried = 0, False

    @torch.no_grad()
    def _infer(self, network: BaseModel, batch: Sequence[dict], side: int | None, features: bool) -> list[Inference]:
        passes: list[list[Tensor]] = []  # sliding inference makes several

        def pool(backbone: torch.nn.Module, inputs: tuple, output: Any) -> None:
            passes.append([maps.float().mean((2, 3)) for maps in _maps(output)])

        sizes = [size_within(data['data_samples'].ori_shape[:2], side) for data in batch]
        with network.backbone.register_forward_hook(pool) if features else contextlib.nullcontext():
            results = self.task.infer(network, batch, sizes, self.classes)
        stages = [torch.stack(own).mean(0) for own in zip(*passes, strict=True)]
        return [Inference(results[row], [stage[row] for stage in stages]) for row in range(len(batch))]

    def _agree(self, one: Inference, other: Inference) -> bool:
        first, second = (self.task.prediction(own.result, self.classes, 0.0) for own in (one, other))
        differing, total = first.difference(second)
        stages = zip(one.features, other.features, strict=True)
        return differing <= ROUNDING * total and all((a - b).norm() <= ROUNDING * a.norm() for a, b in stages)

    def _quicker_copy(self, fold: bool) -> BaseModel:
        network = copy.deepcopy(self.network)
        if fold:  # mmcv goes by the order of the layers, which may not be the order in which they run
            fuse_conv_bn(network.backbone)
        if takes_channels_last(network):
            set_memory_format(network, torch.channels_last)
        self.task.quicken(network)
        return network

    def _try(self, data: dict, side: int | None) -> None:
        self.is_tried, most = True, CPU_PIXELS if self.device == 'cpu' else GPU_PIXELS
        (expected,) = self._infer(self.network, [data], SIDE, features=True)
        batch = [dict(data, inputs=data['inputs'].flip(-1)), data] if 2 * _pixels(data, side) <= most else [data]
        for fold in (True, False):
            with contextlib.suppress(Exception):  # whatever the user's model raises for a batch, or for that layout
                quick = self._quicker_copy(fold)
                if self._agree(expected, self._infer(quick, batch, SIDE, features=True)[-1]):
                    self.network, self.batch_pixels = quick, most if len(batch) > 1 else 0
                    return

    def _run(self, batch: Sequence[dict], side: int | None, features: bool) -> list[Inference]:
        if not self.half_type:
            return self._infer(self.network, batch, side, features)
        with torch.autocast(self.device, self.half_type), self.precision.confined(self.network, self.device):
            return self._infer(self.network, batch, side, features)

    def _in_batches(self, items: list[dict], side: int | None, features: bool) -> list[Inference]:
        """Only images of one shape share a batch, so that none is padded otherwise than it would be alone."""
        shapes: dict[tuple, list[int]] = {}
        for index, data in enumerate(items):
            shapes.setdefault(data['inputs'].shape, []).append(index)
        found: dict[int, Inference] = {}
        for indices in shapes.values():
            size = max(self.batch_pixels // max(_pixels(items[index], side) for index in indices), 1)
            for start in range(0, len(indices), size):
                batch = indices[start : start + size]
                found.update(zip(batch, self._run([items[index] for index in batch], side, features), strict=True))
        return [found[index] for index in range(len(items))]

    def __call__(self, items: Iterable[dict], side: int | None = None, features: bool = False) -> Iterator[Inference]:
        """In the items' order. Results are at each image's own size, or within `side` pixels."""
        gathered: list[dict] = []
        for data in items:
            if not self.is_tried:
                self._try(data, side)
            gathered.append(data)
            is_uniform = all(one['inputs'].shape == data['inputs'].shape for one in gathered)
            pixels = sum(_pixels(one, side) for one in [*gathered, data])
            if pixels > self.batch_pixels * (1 if is_uniform else GATHERED):
                yield from self._in_batches(gathered, side, features)
                gathered = []
        yield from self._in_batches(gathered, side, features)
