"""Stock models that need no training, for the tests of judging and labelling."""

import cv2
import numpy as np
import torch
from mmengine.config import Config
from mmengine.registry import MODELS, init_default_scope

from mmda_plugins.engine.configs import load_config
from support.tiny import DETECTOR, SEGMENTOR

MEAN, STD = 128, 64


@MODELS.register_module()
class Colours(torch.nn.Module):
    """A backbone whose features are the pixels."""

    def forward(self, images):
        return (images,)


def segmentor(path='seg.py', classes=4, **options):
    """The demo's config with a linear classifier of colours for its model."""
    entries = load_config(SEGMENTOR).to_dict()
    entries['model'] = dict(
        type='EncoderDecoder',
        data_preprocessor=dict(type='SegDataPreProcessor', mean=[MEAN] * 3, std=[STD] * 3, size=(80, 80)),
        backbone=dict(type='Colours'),
        decode_head=dict(
            type='FCNHead', num_classes=classes, in_channels=3, channels=3, num_convs=0, concat_input=False
        ),
        test_cfg=dict(mode='whole'),
    )
    config = Config(entries)
    config.merge_from_dict(options)
    config.dump(path)
    return path


def _save(path, weights, **meta):
    torch.save(dict(state_dict=weights, meta=meta), path)
    return path


def classifier(path, split='scenes/murky_test', classes=4, **meta):
    """A checkpoint for `segmentor` that gives each pixel the class whose mean colour in `split` is nearest."""
    pixels = np.vstack([(cv2.imread(f'{split}/images/{n:04}.jpg').reshape(-1, 3) / STD - MEAN / STD) for n in range(4)])
    labels = np.hstack([cv2.imread(f'{split}/labels/{n:04}.png', 0).ravel() for n in range(4)])
    means = torch.tensor(np.array([pixels[labels == k].mean(0) if k < 4 else [99] * 3 for k in range(classes)])).float()
    weights = {
        'decode_head.conv_seg.weight': means[..., None, None],
        'decode_head.conv_seg.bias': -(means**2).sum(1) / 2,
    }
    return _save(path, weights, **meta)


def guesser(path, seed=0, config=DETECTOR, **meta):
    """A checkpoint of a random two-stage detector that is sure of some of its boxes."""
    import mmda_plugins.det  # noqa: F401

    init_default_scope('mmdet')
    torch.manual_seed(seed)
    network = MODELS.build(load_config(config).model)
    network.roi_head.bbox_head.fc_cls.weight.data *= 10
    return _save(path, network.state_dict(), **meta)
