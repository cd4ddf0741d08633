"""A CycleGAN generator for fog and haze, which trains in minutes."""

import math

import torch.nn.functional as F
from mmengine.registry import MODELS
from torch import Tensor, nn


@MODELS.register_module()
class FogGenerator(nn.Module):
    """Adds or lifts fog by its optical model (Koschmieder, 1924): airlight + transmission · (image - airlight).

    A network looks at a smaller copy of the image, and gives each place's transmission: under 1 adds fog, and over 1
    lifts it. The generator begins as no change at all, and can neither blur an object nor turn it into its negative,
    as a small one that paints the whole image does. It can make no other change than that of fog.

    Args:
        network: the config of an mmagic generator with one output from -1 to 1.
        airlight: the fog's grey, from -1 for black to 1 for white.
        stride: how many times smaller its input is.
        max_gain: the contrast is multiplied or divided by at most this.

    Example:
        generator=dict(type='FogGenerator', network=dict(type='ResnetGenerator', in_channels=3, out_channels=1))
    """

    def __init__(self, network: dict, airlight: float = 0.9, stride: int = 4, max_gain: float = 10.0) -> None:
        super().__init__()
        self.network = MODELS.build(network)
        self.airlight, self.stride, self.max_gain = airlight, stride, max_gain

    def init_weights(self) -> None:
        self.network.init_weights()
        nn.init.zeros_([layer for layer in self.network.modules() if isinstance(layer, nn.Conv2d)][-1].weight)

    def forward(self, images: Tensor) -> Tensor:
        # The network halves its input twice, and leaves a pattern of 4x4 cells as it doubles it again.
        size = [4 * max(round(side / self.stride / 4), 2) for side in images.shape[2:]]
        density = self.network(F.interpolate(images, size, mode='area'))
        density = F.avg_pool2d(density, 4, 1, padding=2, count_include_pad=False)
        density = F.interpolate(density, images.shape[2:], mode='bilinear', align_corners=True)
        return self.airlight + (-density * math.log(self.max_gain)).exp() * (images - self.airlight)
