"""A trained generator rearranged to give the same images sooner."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class _InstanceNorm(nn.Module):
    """Instance norm is group norm with a group per channel, which has a kernel for the channels-last layout."""

    def forward(self, images: Tensor) -> Tensor:
        return F.group_norm(images, images.shape[1])


class _FewOutputs(nn.Module):
    """A convolution with so few outputs that it would idle most of a vector unit.

    Each row of its kernel becomes outputs of its own, and the rows are then added up, shifted.
    """

    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        self.rows = convolution.kernel_size[0]
        self.register_buffer('weight', convolution.weight.detach().permute(2, 0, 1, 3).flatten(0, 1)[:, :, None])
        self.register_buffer('bias', convolution.bias.detach().view(-1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        height = images.shape[2] - self.rows + 1
        rows = F.conv2d(images, self.weight).chunk(self.rows, 1)
        return sum((row[:, :, shift : shift + height] for shift, row in enumerate(rows)), self.bias)


def _is_plain(layer: nn.Module) -> bool:
    return (
        type(layer) is nn.Conv2d
        and layer.bias is not None
        and (layer.stride, layer.padding, layer.dilation, layer.groups) == ((1, 1), (0, 0), (1, 1), 1)
    )


def for_inference(generator: nn.Module, device: str) -> nn.Module:
    """Changes `generator` in place; it can no longer be trained or saved."""
    for parent in list(generator.modules()):
        for name, layer in parent.named_children():
            if (
                isinstance(layer, nn.InstanceNorm2d)
                and not layer.affine
                and not layer.track_running_stats
                and layer.eps == 1e-5
            ):
                setattr(parent, name, _InstanceNorm())
            elif _is_plain(layer) and layer.out_channels <= 4:
                setattr(parent, name, _FewOutputs(layer))
    return generator.eval().to(device, memory_format=torch.channels_last)
