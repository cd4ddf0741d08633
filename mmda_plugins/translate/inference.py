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


class _Winograd(nn.Module):
    """A 3×3 convolution by Winograd's F(4, 3) down the image: 4 rows of output from 6 row convolutions, not 12."""

    ROWS_IN = torch.tensor(
        [
            [4.0, 0, -5, 0, 1, 0],
            [0, -4, -4, 1, 1, 0],
            [0, 4, -4, -1, 1, 0],
            [0, -2, -1, 2, 1, 0],
            [0, 2, -1, -2, 1, 0],
            [0, 4, 0, -5, 0, 1],
        ]
    )
    KERNEL = torch.tensor([[6.0, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
    ROWS_OUT = torch.tensor([[1.0, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])

    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        self.weight = convolution.weight.detach().permute(2, 0, 3, 1).contiguous()  # (row, out, column, in)
        self.bias = convolution.bias.detach()

    def forward(self, images: Tensor) -> Tensor:
        count, channels, height, width = images.shape
        if spare := (2 - height) % 4:
            images = F.pad(images, (0, 0, 0, spare))
        tiles = self.ROWS_IN @ images.permute(0, 2, 3, 1).flatten(2).unfold(1, 6, 4).transpose(2, 3)
        tiles = tiles.view(count, -1, 6, width, channels)
        made = tiles.new_empty(*tiles.shape[:3], width - 2, len(self.bias))
        for index, mix in enumerate(self.KERNEL):
            # Mixed at each call, since keeping the six kernels would double the generator's memory.
            kernel = (mix @ self.weight.flatten(1)).view(-1, 1, 3, channels).permute(0, 3, 1, 2)
            bias = self.bias if index == 1 else None  # every output row takes this one product once
            made[:, :, index] = F.conv2d(tiles[:, :, index].permute(0, 3, 1, 2), kernel, bias).permute(0, 2, 3, 1)
        rows = (self.ROWS_OUT @ made.flatten(3)).view(count, -1, *made.shape[3:])
        return rows[:, : height - 2].permute(0, 3, 1, 2)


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
            elif _is_plain(layer) and layer.kernel_size == (3, 3) and layer.in_channels >= 256 and device == 'cpu':
                setattr(parent, name, _Winograd(layer))  # on a GPU, cuDNN makes that choice
    return generator.eval().to(device, memory_format=torch.channels_last)
