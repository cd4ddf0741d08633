from pathlib import Path

import cv2
import numpy as np
import pytest
from mmengine.registry import MODELS
from torch import nn

from support.tiny import same_weights, seg_config, train

MEAN, STD = 128, 64


@MODELS.register_module()
class Grey(nn.Module):
    """Its BatchNorm has been trained on grey levels of mean 1 and variance 0.25."""

    def __init__(self, frozen):
        super().__init__()
        self.conv, self.norm, self.frozen = nn.Conv2d(3, 1, 1, bias=False), nn.BatchNorm2d(1), frozen
        nn.init.constant_(self.conv.weight, 1 / 3)
        self.norm.running_mean.fill_(1)
        self.norm.running_var.fill_(0.25)

    def train(self, mode=True):
        return super().train(mode and not self.frozen)

    def forward(self, images):
        return (self.norm(self.conv(images)),)


def config_for(mean, steps=2, frozen=False, **options):
    """On a target with half its pixels 1 above `mean`, and half 1 below."""
    Path('stripes').mkdir(exist_ok=True)
    levels = MEAN + STD * (mean + np.tile([-1, 1], (72, 40)))
    cv2.imwrite('stripes/one.png', levels.astype(np.uint8))
    config = seg_config(steps, {'optim_wrapper.optimizer.lr': 0.0, **options})
    config.model.discriminator = None
    config.model.segmentor = dict(
        type='EncoderDecoder',
        backbone=dict(type='Grey', frozen=frozen),
        decode_head=dict(type='FCNHead', num_classes=4, in_channels=1, channels=1, num_convs=0, concat_input=False),
        data_preprocessor=dict(type='SegDataPreProcessor', mean=[MEAN] * 3, std=[STD] * 3, size=(64, 72)),
    )
    config.train_dataloader.dataset.update(source=None, metainfo=dict(classes=tuple('abcd')))
    config.train_dataloader.dataset.target.root = 'stripes'
    config.custom_hooks.append(dict(type='TargetCalibration'))
    return config


@pytest.mark.parametrize(('mean', 'new_mean'), [(0.5, 0.875), (-1, 0.5)], ids=['dimmer', 'like a negative'])
def test_a_quarter_of_the_targets_statistics_is_taken_and_kept_and_no_weight_is_touched(mean, new_mean):
    model = train(config_for(mean)).model
    for network in (model.teacher, model.student):
        norm = network.backbone.norm
        assert (norm.running_mean.item(), norm.running_var.item()) == pytest.approx((new_mean, 0.4375), abs=1e-4)
        assert network.backbone.conv.weight.sum().item() == pytest.approx(1)


def test_frozen_statistics_say_nothing_of_the_source_and_are_left_alone():
    backbone = train(config_for(-1, frozen=True)).model.teacher.backbone
    assert backbone.norm.running_var.item() == 0.25 and backbone.conv.weight.sum() > 0


def test_a_resumed_run_is_not_calibrated_again():
    saving = {'default_hooks.checkpoint.interval': 1, 'default_hooks.checkpoint.max_keep_ckpts': -1}
    whole = train(config_for(-1, **saving))
    resumed = train(config_for(-1, work_dir='again', resume=True, load_from='run/iter_1.pth'))
    assert same_weights(resumed.model.state_dict(), whole.model.state_dict())
