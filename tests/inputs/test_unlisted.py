"""A class that the labels do not list is not taught as background."""

import json
from pathlib import Path

import pytest
import torch

from mmda_plugins.det.unlisted import sparing_unlisted
from mmda_plugins.errors import InputError
from mmda_plugins.inputs.labelled import read_labelled
from mmda_plugins.inputs.user_config import read_user_config
from support.tiny import CONFIGS, DETECTOR, SEGMENTOR, first_batch, runner_for
from support.user_configs import BOXES, PIXELS, det_user_config


def labels_of(names):
    """The first two murky images with a square each, in a file that lists `names`."""
    square = dict(category_id=names.index('square'), segmentation=[[30, 30, 70, 30, 70, 70, 30, 70]])
    content = dict(
        images=[dict(id=number, file_name=f'000{number}.jpg') for number in range(2)],
        categories=[dict(id=number, name=name) for number, name in enumerate(names)],
        annotations=[dict(square, id=number, image_id=number) for number in range(2)],
    )
    Path('labels.json').write_text(json.dumps(content))
    return ['labels.json', 'scenes/murky/images']


def gradients(task, names, detector=None):
    """Of the losses on the labelled target, by the student's parameter."""
    user_config, config = read_user_config(DETECTOR if task == 'det' else SEGMENTOR), CONFIGS[task]()
    labelled = read_labelled(
        labels_of(names), user_config, list(BOXES if task == 'det' else PIXELS), [], for_training=True
    )
    config.train_dataloader.dataset.target_labelled = labelled.for_training(user_config.dataset_config('source'))
    if detector:
        config.model.detector = dict(
            detector,
            test_cfg=config.model.detector.test_cfg.rcnn,
            data_preprocessor=config.model.detector.data_preprocessor,
        )
    if task == 'seg':
        config.model.terms = [dict(type='SupervisedLoss', dice=1)]
    runner = runner_for(config)
    losses = runner.model(**first_batch(runner), mode='loss')
    sum(value for name, value in losses.items() if name.startswith('target_labelled.') and 'loss' in name).backward()
    return {name: parameter.grad for name, parameter in runner.model.student.named_parameters()}


@pytest.mark.parametrize('one_stage', [False, True])
def test_a_detector_is_not_taught_that_there_is_none_of_it(det, one_stage):
    detector = det_user_config().entries['model'] if one_stage else None
    partial, whole = (gradients('det', names, detector) for names in (['square', 'triangle'], list(BOXES)))
    scores = 'bbox_head.conv_cls.bias' if one_stage else 'roi_head.bbox_head.fc_cls.bias'
    assert whole[scores][0] > 0 >= partial[scores][0]  # a positive gradient lowers the discs' score
    assert partial[scores][2] > 0  # the triangles were looked for
    if not one_stage:
        assert whole['rpn_head.rpn_cls.bias'].any() and not partial['rpn_head.rpn_cls.bias'].any()


def test_a_detector_whose_loss_cannot_spare_them_is_refused():
    with (
        pytest.raises(InputError, match='this Linear would teach'),
        sparing_unlisted(torch.nn.Linear(1, 1), [dict(unlisted=[0])]),
    ):
        pass


def test_a_segmentor_is_taught_only_that_those_pixels_are_of_no_listed_class(seg):
    partial, whole = (gradients('seg', names)['decode_head.conv_seg.bias'] for names in (['square', 'triangle'], BOXES))
    assert whole[0] < 0 < whole[1]
    assert (partial[:2] < 0).all() and partial[3] > 0 and torch.isfinite(partial).all()
