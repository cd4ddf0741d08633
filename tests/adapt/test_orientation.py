"""Images are turned only if the checkpoint shows that they have no up."""

import cv2
import numpy as np
import pytest
import torch
from mmengine.structures import InstanceData

from mmda_plugins.adapt import orientation, planning
from mmda_plugins.engine.configs import load_config
from mmda_plugins.inputs.check import check_inputs
from mmda_plugins.inputs.stock import Stock, read_stock
from support.tiny import DETECTOR, mmda


class Blobs:
    """Finds the dark shapes. If it `minds_up`, a triangle is one only while it is widest at its foot."""

    def __init__(self, minds_up):
        self.minds_up = minds_up

    def test_step(self, data):
        dark = (data['inputs'][0].float().mean(0) < 140).numpy().astype(np.uint8)
        boxes, labels = [], []
        for left, top, width, height, area in cv2.connectedComponentsWithStats(dark)[2][1:].tolist():
            triangle, foot = area < 0.65 * width * height, dark[top + height - 2, left : left + width].mean()
            if area > 50 and not (triangle and self.minds_up and foot < 0.7):
                boxes.append([left, top, left + width, top + height])
                labels.append(2 * triangle)
        found = dict(bboxes=torch.tensor(boxes).float().view(-1, 4), labels=torch.tensor(labels))
        data['data_samples'][0].pred_instances = InstanceData(**found, scores=torch.ones(len(boxes)))
        return data['data_samples']


def test_boxes_turn_as_the_image_does():
    boxes = torch.tensor([[1.0, 2, 4, 3]])  # in an image 5 high and 9 wide
    turned = [orientation.turned_boxes(boxes, (5, 9), quarters)[0].tolist() for quarters in (1, 2, 3)]
    assert turned == [[2, 5, 3, 8], [5, 2, 8, 3], [2, 1, 3, 4]]


@pytest.mark.parametrize(
    ('minds_up', 'flips', 'expected'), [(False, True, True), (True, True, False), (False, False, False)]
)
def test_one_class_with_an_up_or_a_config_without_flips_is_enough_to_refuse(minds_up, flips, expected, monkeypatch):
    stock = read_stock(DETECTOR)
    dataset = stock.entries['train_dataloader']['dataset']
    dataset['pipeline'] = [step for step in dataset['pipeline'] if flips or step['type'] != 'RandomFlip']
    inputs = check_inputs(stock)
    inputs.checkpoint = dict(state_dict={})
    monkeypatch.setattr(Stock, 'build_network', lambda *_: Blobs(minds_up))
    assert orientation.has_no_up(inputs) == expected


@pytest.mark.parametrize(('labelled', 'no_up'), [(True, True), (True, False), (False, True)])
def test_a_few_labels_turn_every_stream_if_there_is_no_up(labelled, no_up, monkeypatch):
    monkeypatch.setattr(planning, 'has_no_up', lambda inputs: no_up)
    labels = ['--target-labels', 'scenes/murky_test/boxes.json'] * labelled
    assert mmda('adapt', DETECTOR, '--target', 'scenes/murky', '--work-dir', 'out', '--dry-run', *labels) == 0
    assert str(load_config('out/config.py').train_dataloader).count("'turn': True") == 3 * (labelled and no_up)
