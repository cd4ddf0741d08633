"""A trained generator in the channels-last layout, in which it translates sooner on a CPU."""

import torch
from torch import nn


def for_inference(generator: nn.Module, device: str) -> nn.Module:
    """Changes `generator` in place. Instance norm has no kernel for that layout, and group norm has."""
    for parent in list(generator.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, nn.InstanceNorm2d) and not layer.affine and not layer.track_running_stats:
                setattr(parent, name, nn.GroupNorm(layer.num_features, layer.num_features, layer.eps, affine=False))
    return generator.eval().to(device, memory_format=torch.channels_last)
