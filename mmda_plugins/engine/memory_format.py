"""The channels-last memory layout, which is faster on most hardware."""

import torch
from torch import nn

from .precision import is_compiled_op

# The detector swaps RoIAlign for a subclass that minds the layout; mmcv's own would silently misread it.
SAFE_OPS = ('RoIAlign', 'MultiScaleDeformableAttention')


def takes_channels_last(network: nn.Module) -> bool:
    """mmcv's compiled layers, but for two, and convolutions that reshape their weights need the plain layout."""
    for module in network.modules():
        name = type(module).__name__
        if is_compiled_op(module) and name not in SAFE_OPS:
            return False
        if isinstance(module, nn.Conv2d) and name not in ('Conv2d', 'Conv2dAdaptivePadding'):
            return False
    return True


def set_memory_format(model: nn.Module, memory_format: torch.memory_format) -> None:
    for module in model.modules():
        if isinstance(module, nn.Conv2d):
            module.to(memory_format=memory_format)
