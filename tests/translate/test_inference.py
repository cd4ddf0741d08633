import copy

import pytest
import torch
from torch import nn

from mmda_plugins.translate.inference import for_inference


@pytest.mark.parametrize('height', [3, 9])
def test_the_replaced_norm_gives_the_same_values(height):
    torch.manual_seed(0)
    stock, images = nn.Sequential(nn.InstanceNorm2d(256)), torch.randn(2, 256, height, 7)
    quick = for_inference(copy.deepcopy(stock), 'cpu')
    assert type(quick[0]) is not type(stock[0])
    with torch.no_grad():
        torch.testing.assert_close(
            quick(images.contiguous(memory_format=torch.channels_last)), stock(images), atol=1e-4, rtol=0
        )
