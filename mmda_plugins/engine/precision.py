"""Mixed precision in which boxes, overlaps and losses are always float32.

Plain autocast runs every matrix product in half precision, those on coordinates too: in float16 a box of 256×256 pixels
has an infinite area, and bfloat16 cannot tell pixel 300 from pixel 301. So autocast is turned off for a step, and on
again only inside the layers that do the heavy work, whose outputs are handed on as float32.
"""

import contextlib
import functools
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from mmcv.cnn import ConvModule
from mmengine.utils import apply_to
from torch import Tensor, nn

from ..errors import InputError

COORDINATES = 4  # a layer with no more outputs than this may be predicting a box, and costs little


def half_type(amp: bool | str, device: str) -> torch.dtype | None:
    """The type that `amp` asks for. True is float16 on a GPU, and on a CPU bfloat16 unless that would be slower."""
    if isinstance(amp, str):
        if amp not in ('float16', 'bfloat16', 'float32'):
            raise InputError(f"amp is True, False, 'float16' or 'bfloat16', not {amp!r}.")
        return None if amp == 'float32' else getattr(torch, amp)
    if amp and device != 'cpu':
        return torch.float16
    return torch.bfloat16 if amp and torch.ops.mkldnn._is_mkldnn_bf16_supported() else None


def autocast_type(device: str) -> torch.dtype | None:
    """The type of the autocast block that we are in, if any."""
    if torch.__version__ >= '2.4':
        return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
    if device == 'cpu':
        return torch.get_autocast_cpu_dtype() if torch.is_autocast_cpu_enabled() else None
    return torch.get_autocast_gpu_dtype() if torch.is_autocast_enabled() else None


def is_compiled_op(module: nn.Module) -> bool:
    return any(base.__module__.startswith('mmcv.ops.') for base in type(module).__mro__)


def as_float32(values: Any) -> Any:
    return apply_to(values, lambda value: torch.is_tensor(value) and value.is_floating_point(), Tensor.float)


def needs_float32(conv: nn.Conv2d, maps: Tensor) -> bool:
    """Whether a CPU would give this convolution's weights a wrong gradient in half precision, as torch 2.11 does."""
    dilated_depthwise = conv.groups > 1 and max(conv.dilation) > 1
    return maps.device.type == 'cpu' and (dilated_depthwise or max(conv.stride) > 1 and min(maps.shape[2:]) == 1)


def heavy_layers(module: nn.Module) -> Iterator[nn.Module]:
    """The outermost layers that may run in half precision: backbone, neck, and the heads' wide layers."""
    for name, child in module.named_children():
        layer = isinstance(child, ConvModule | nn.modules.conv._ConvNd | nn.Linear) and not is_compiled_op(child)
        wide = layer and getattr(child, 'out_channels', getattr(child, 'out_features', 0)) > COORDINATES
        if wide or name in ('backbone', 'neck') or isinstance(child, nn.MultiheadAttention):
            yield child
        else:
            yield from heavy_layers(child)


class MixedPrecision:
    """Confines an enclosing autocast block to the `heavy_layers` of a model."""

    def __init__(self) -> None:
        self._device, self._dtype = 'cpu', None
        self._blocks: list[Any] = []
        self._hooked = False

    @contextlib.contextmanager
    def confined(self, model: nn.Module, device: str) -> Iterator[None]:
        dtype = autocast_type(device)
        if dtype and not self._hooked:
            self._hook(dict.fromkeys(heavy_layers(model)), self._enter_half)
            # mmcv's ops have no bfloat16 kernels, and few have float16 ones.
            self._hook(filter(is_compiled_op, model.modules()), self._enter_float32)
            convs = (layer for layer in model.modules() if isinstance(layer, nn.Conv2d) and not is_compiled_op(layer))
            self._hook((conv for conv in convs if max(*conv.stride, *conv.dilation) > 1), self._enter_conv, cast=False)
            self._hooked = True
        self._device, self._dtype = device, dtype
        try:
            with torch.autocast(device, enabled=False):
                yield
        finally:
            self._dtype = None

    def _hook(self, layers: Iterable[nn.Module], enter: Any, cast: bool = True) -> None:
        for layer in layers:
            layer.register_forward_pre_hook(enter)
            layer.register_forward_hook(functools.partial(self._leave, cast), always_call=True)

    def _enter(self, block: Any) -> None:
        self._blocks.append(block)
        block.__enter__()

    def _enter_half(self, layer: nn.Module, inputs: tuple) -> None:
        # With the cache, a weight first cast under no_grad would get no gradient later in the step.
        half = self._dtype and torch.autocast(self._device, self._dtype, cache_enabled=False)
        self._enter(half or contextlib.nullcontext())

    def _enter_float32(self, layer: nn.Module, inputs: tuple) -> tuple:
        self._enter(torch.autocast(self._device, enabled=False))
        return as_float32(inputs)

    def _enter_conv(self, layer: nn.Conv2d, inputs: tuple) -> tuple:
        if needs_float32(layer, inputs[0]):
            return self._enter_float32(layer, inputs)
        self._enter(contextlib.nullcontext())
        return inputs

    def _leave(self, cast: bool, layer: nn.Module, inputs: tuple, outputs: Any) -> Any:
        self._blocks.pop().__exit__(None, None, None)
        return as_float32(outputs) if cast else outputs
