import math

import pytest
import torch
from mmengine.registry import MODELS

pytest.importorskip('mmda_plugins.translate.cyclegan')  # which registers both, and needs mmagic


def test_it_starts_as_no_change_and_then_follows_the_optical_model():
    network = dict(type='mmagic.ResnetGenerator', in_channels=3, out_channels=1, base_channels=2, num_blocks=1)
    generator = MODELS.build(dict(type='FogGenerator', network=network, airlight=0.8, max_gain=16))
    generator.init_weights()
    images = torch.linspace(-1, 1, 3 * 21 * 37).view(1, 3, 21, 37)
    torch.testing.assert_close(generator(images), images)
    last = [layer for layer in generator.modules() if isinstance(layer, torch.nn.Conv2d)][-1]
    for density, black_becomes in ((0.5, 0.8 - 1.8 / 4), (-0.25, 0.8 - 1.8 * 2)):
        last.bias.data.fill_(math.atanh(density))
        assert generator(images)[0, 0, 0, 0].item() == pytest.approx(black_becomes, abs=1e-5)
