"""The predictor gives what the toolbox's own inference gives."""

import threading
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from mmdet.apis import inference_detector, init_detector
from mmseg.apis import inference_model, init_model
from torch import nn

from mmda_plugins.assess import Predictor
from mmda_plugins.data.workers import in_background, prefetched
from mmda_plugins.engine.configs import load_config
from mmda_plugins.inputs.usage import Usage
from mmda_plugins.inputs.user_config import read_user_config
from support.painted import guesser
from support.tiny import DETECTOR, LOAD, SEGMENTOR
from support.user_configs import BOXES, PIXELS


@pytest.fixture
def paths():
    """Of two shapes, in turn."""
    found = sorted(map(str, Path('scenes/murky/images').iterdir()))
    for path in found[1::3]:
        cv2.imwrite(path, cv2.imread(path)[:, :70])
    return found


def random_segmentor():
    torch.manual_seed(0)
    network = init_model(load_config(SEGMENTOR, dict(test_pipeline=[LOAD, dict(type='PackSegInputs')])), device='cpu')
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.running_mean.normal_(0, 0.2), layer.running_var.uniform_(0.5, 1.5)
    return network


def batch_sizes(predictor):
    sizes = []
    predictor.networks['own'].network.backbone.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    return sizes


def test_boxes_in_batches_are_those_of_inference_detector(det, paths):
    network = init_detector(load_config(DETECTOR), guesser('a.pth'), device='cpu')
    predictor = Predictor(read_user_config(DETECTOR), BOXES, dict(own=network))
    list(predictor(paths[:1]))
    sizes = batch_sizes(predictor)
    for path, row in zip(paths, predictor(paths), strict=True):
        expected = inference_detector(network, path).pred_instances
        np.testing.assert_allclose(row['own'].boxes, expected.bboxes[expected.scores >= 0.3], atol=0.01)
    assert sizes == [5, 3] and len(row['own'].boxes)


@pytest.mark.parametrize(('amp', 'tolerance'), [(False, 0.001), (True, 0.05)])
def test_masks_in_batches_are_those_of_inference_model(seg, paths, amp, tolerance):
    network = random_segmentor()
    predictor = Predictor(read_user_config(SEGMENTOR).used(Usage(amp=amp)), PIXELS, dict(own=network))
    for path, row in zip(paths, predictor(paths), strict=True):
        expected = inference_model(network, path).pred_sem_seg.data[0].numpy()
        assert (row['own'].labels != expected).mean() <= tolerance
    assert isinstance(predictor.networks['own'].network.backbone.bn1, nn.Identity)
    assert isinstance(network.backbone.bn1, nn.BatchNorm2d)


class Reordered(nn.Module):
    """Its BatchNorm is listed after its convolution, and runs before."""

    def __init__(self, backbone):
        super().__init__()
        self.conv, self.norm, self.rest = nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3).eval(), backbone
        self.norm.running_mean.fill_(3)

    def forward(self, images):
        return self.rest(self.conv(self.norm(images)))


@pytest.mark.parametrize('oddity', ['order of layers', 'takes one image', 'mixes images'])
def test_a_model_that_a_quicker_form_would_change_keeps_its_results(seg, paths, oddity):
    network = random_segmentor()
    if oddity == 'order of layers':
        network.backbone = Reordered(network.backbone)
    elif oddity == 'takes one image':
        network.backbone.register_forward_pre_hook(lambda _, inputs: inputs[0].view(1, 3, *inputs[0].shape[2:]))
    else:
        network.backbone.register_forward_pre_hook(lambda _, inputs: inputs[0] * len(inputs[0]))
    predictor = Predictor(read_user_config(SEGMENTOR), PIXELS, dict(own=network))
    for path, row in zip(paths, predictor(paths), strict=True):
        assert (row['own'].labels != inference_model(network, path).pred_sem_seg.data[0].numpy()).mean() <= 0.001
    assert bool(predictor.networks['own'].batch_pixels) == (oddity == 'order of layers')


def test_workers_keep_the_order_read_only_so_far_ahead_and_pass_errors_on():
    started = []
    results = prefetched(lambda number: 6 // (5 - number), (started.append(n) or n for n in range(99)), ahead=2)
    assert next(results) == 1 and started == [0, 1, 2] and [next(results) for _ in range(4)] == [1, 2, 3, 6]
    with pytest.raises(ZeroDivisionError):
        next(results)
    written = []
    with (
        pytest.raises(ZeroDivisionError),
        in_background(lambda n: written.append((1 / n, threading.get_ident()))) as add,
    ):
        for number in (1, 2, 0):
            add(number)
    assert [value for value, _ in written] == [1, 0.5] and written[0][1] != threading.get_ident()
