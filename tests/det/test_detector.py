import copy
import shlex
from pathlib import Path
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
import torch
from mmengine.registry import MODELS

from mmda_plugins.data.seeding import seeded
from mmda_plugins.det.outputs import as_ground_truth
from mmda_plugins.engine.configs import load_config
from mmda_plugins.engine.probe import probe_views
from mmda_plugins.errors import InputError
from support.tiny import DETECTOR, det_config, first_batch, logged, mmda, runner_for, train

TERMS = ('loss_rpn_cls', 'loss_rpn_bbox', 'loss_cls', 'loss_bbox')
CONFIDENCE = {'model.detector.roi_head.type': 'ConfidenceBranchRoIHead'}
TRANSLATED = {'train_dataloader.dataset': dict(source_like='out/source_like', target_like='out/target_like')}


def losses_of(model, batch):
    with seeded(0):
        return model.parse_losses(model(**copy.deepcopy(batch), mode='loss'))[1]


def test_full_umt_logs_every_term_of_the_papers_loss():
    det_config(options={**CONFIDENCE, **TRANSLATED}).dump('my umt.py')
    with pytest.raises(InputError, match='source_like is missing|target_like is missing') as error:
        train(load_config('my umt.py'))
    assert mmda(*shlex.split(str(error.value).partition('Make them with: mmda ')[2])) == 0
    log = logged(train(load_config('my umt.py')))
    terms = {name for name in log if '.loss' in name}
    assert terms == {f'{stream}.{term}' for stream in ('source', 'target_like', 'target') for term in TERMS} | {
        'source.loss_confidence'
    }
    assert log['loss'] == pytest.approx(sum(log[name] for name in terms), rel=1e-5)
    assert log['pseudo_boxes'] > 0


def test_the_loss_equals_stock_passes_on_the_teachers_boxes():
    config = det_config(options={'model.distill.loss_weight': 0.01})
    stock = MODELS.build(copy.deepcopy(config.model.detector))
    runner = runner_for(config)
    assert runner.model.memory_format == torch.channels_last
    batch = first_batch(runner)
    ours = losses_of(runner.model, batch)
    stock.load_state_dict(runner.model.student.state_dict())
    batches = batch['inputs']
    weak = batches['target'].weak
    stock.test_cfg.rcnn.update(score_thr=0.2, nms=dict(type='nms', iou_threshold=0.3), max_per_img=-1)
    found = stock.predict(weak.images.contiguous(), copy.deepcopy(weak.samples), rescale=False)
    for result, strong in zip(found, batches['target'].samples, strict=True):
        strong.gt_instances = as_ground_truth(result.pred_instances.detach(), result, strong)
    with seeded(0):
        for stream, weight in (('source', 1), ('target', 0.01)):
            expected = stock.parse_losses(stock.loss(batches[stream].images.contiguous(), batches[stream].samples))[1]
            for term in TERMS:
                assert ours[f'{stream}.{term}'].item() == pytest.approx(weight * expected[term].item(), rel=1e-3)


def test_no_pseudo_box_teaches_nothing_and_the_burn_in_skips_the_target():
    runner = runner_for(det_config(options={'model.distill.score_thr': 0.99}))
    batch = first_batch(runner)
    losses = losses_of(runner.model, batch)
    assert [losses[name].item() for name in ('pseudo_boxes', *(f'target.{term}' for term in TERMS))] == [0] * 5
    runner.model.target_weight.burn_in = 1
    assert not [name for name in losses_of(runner.model, batch) if 'target' in name]


def test_the_teacher_selects_by_confidence():
    runner = runner_for(det_config(options={**CONFIDENCE, 'model.distill.score_thr': 0.1}))
    batch, model = first_batch(runner), runner.model
    head = model.teacher.roi_head
    with torch.no_grad():
        for layer, bias in ((head.confidence[2], [0.0]), (head.bbox_head.fc_cls, [0.72, 0.01, 0.01, 0.26])):
            layer.weight.zero_()
            layer.bias.copy_(torch.tensor(bias).log() if any(bias) else torch.tensor(bias))
    found = model.outputs_on(batch['inputs']['target'].weak).pseudo_labels()[0]
    assert len(found) and found.scores.tolist() == pytest.approx([0.6] * len(found))  # sqrt(0.5 * 0.72)


def test_soft_distillation_has_no_gradient_on_classes_when_the_networks_agree():
    runner = runner_for(det_config(options={'model.distill.type': 'SoftDistillHead'}))
    runner.train_dataloader.dataset.streams['target'].dataset.pipeline.transforms[1].student.transforms.clear()
    batch, model = first_batch(runner), runner.model
    bias = model.student.roi_head.bbox_head.fc_cls.bias
    assert torch.autograd.grad(losses_of(model, batch)['target.loss_cls'], bias)[0].abs().max() < 1e-5
    model.teacher.roi_head.bbox_head.fc_cls.bias[0] += 2
    assert torch.autograd.grad(losses_of(model, batch)['target.loss_cls'], bias)[0][0] < -0.3


@pytest.mark.parametrize('head', ['CrossDomainDistillHead', 'SoftDistillHead'])
def test_without_regression_the_target_teaches_classes_alone(head):
    runner = runner_for(det_config(options={'model.distill': dict(type=head, score_thr=0.1, regress=False)}))
    terms = {name for name in losses_of(runner.model, first_batch(runner)) if 'loss' in name}
    assert {name for name in terms if name.startswith('target.')} == {'target.loss_rpn_cls', 'target.loss_cls'}
    assert 'source.loss_bbox' in terms


RETINA = dict(
    type='RetinaHead',
    num_classes=3,
    in_channels=32,
    feat_channels=8,
    stacked_convs=1,
    anchor_generator=dict(type='AnchorGenerator', strides=[8, 16], scales=[4], ratios=[1]),
)


@pytest.mark.parametrize('dense', [False, True])
def test_voting_moves_the_edges_of_the_same_boxes(dense):
    config = det_config()
    if dense:  # whose own NMS, at the labeller's overlap, would leave no voter
        own = config.model.detector
        test_cfg = dict(own.test_cfg.rcnn, nms_pre=500, nms=dict(type='nms', iou_threshold=0.3), min_bbox_size=0)
        parts = {key: own[key] for key in ('data_preprocessor', 'backbone', 'neck')}
        config.model.detector = dict(type='RetinaNet', bbox_head=RETINA, test_cfg=test_cfg, **parts)
    runner = runner_for(config)
    model, weak = runner.model.eval(), next(probe_views(runner, 1))
    plain = model.outputs_on(weak).pseudo_labels()[0]
    model.labeller.voting = True
    voted = model.outputs_on(weak).pseudo_labels()[0]
    assert len(plain) and torch.equal(voted.scores, plain.scores) and (voted.bboxes - plain.bboxes).abs().max() > 0.5


def test_a_trained_detector_gives_pseudo_boxes_from_the_first_step_of_a_new_confidence_branch():
    trained = MODELS.build(det_config().model.detector)
    trained.roi_head.bbox_head.fc_cls.weight.data.zero_()
    trained.roi_head.bbox_head.fc_cls.bias.data.copy_(torch.tensor([0.9, 0.01, 0.01, 0.08]).log())
    torch.save(dict(state_dict=trained.state_dict()), 'trained.pth')
    runner = train(det_config(1, {**CONFIDENCE, 'load_from': 'trained.pth', 'model.distill.score_thr': 0.8}))
    assert logged(runner)['pseudo_boxes'] > 0 and logged(runner)['source.tau'] == pytest.approx(0.9)


@pytest.mark.parametrize('is_worse', [True, False])
def test_a_translation_that_lowers_the_teachers_confidence_is_named(is_worse):
    Path('dark').mkdir()
    for path in Path('scenes/murky/images').iterdir():
        cv2.imwrite(f'dark/{path.name}', np.full((96, 128, 3), 0 if is_worse else 255, np.uint8))
    runner = runner_for(det_config(1, {'train_dataloader.dataset.source_like': 'dark'}))
    brightness = runner.model.pseudo_label_stats = Mock()
    brightness.side_effect = lambda weak: Mock(evidence=weak.images.mean().sigmoid())
    runner.train()
    assert ("lower the teacher's confidence" in Path(runner.logger.log_file).read_text()) == is_worse


def test_the_stats_count_sure_boxes_and_adds_up_doubtful_ones_too():
    runner = runner_for(det_config(options={'model.distill.score_thr': 0.8}))
    model, weak = runner.model.eval(), next(probe_views(runner, 1))
    classifier = model.teacher.roi_head.bbox_head.fc_cls
    classifier.weight.zero_()
    classifier.bias.copy_(torch.tensor([0.5, 0.1, 0.1, 0.3]).log())
    doubted = model.pseudo_label_stats(weak)
    assert doubted.counts.tolist() == [0, 0, 0]
    model.labeller.threshold = 0.4
    boxes = model.pseudo_label_stats(weak).counts[0].item()
    assert boxes > 0 and doubted.evidence.tolist() == pytest.approx([0.5 * boxes, 0, 0], abs=1e-3)


@pytest.mark.parametrize('detach', [False, True])
def test_the_confidence_head_works_alone_in_a_stock_detector(detach):
    runner = runner_for(
        load_config(
            DETECTOR,
            {
                'work_dir': 'run',
                'log_level': 'WARNING',
                'model.roi_head': dict(type='ConfidenceBranchRoIHead', detach=detach),
            },
        )
    )
    losses = losses_of(runner.model, first_batch(runner))
    losses['loss_confidence'].backward()
    assert losses['loss_confidence'].item() == pytest.approx(0.07, abs=0.03)  # γ·-log(1/2), untrained
    assert (runner.model.roi_head.bbox_head.shared_fcs[0].weight.grad is None) == detach


def test_streams_keep_their_own_batch_statistics():
    runner = runner_for(det_config(options={'model.detector.backbone.norm_cfg': dict(_delete_=True, type='BN')}))
    runner.train_dataloader.dataset.streams['target'].dataset.pipeline.transforms[1].student.transforms.clear()
    losses_of(runner.model, first_batch(runner))
    assert [network.backbone.bn1.num_batches_tracked for network in (runner.model.student, runner.model.teacher)] == [
        2,
        0,
    ]


def test_a_backbone_that_reshapes_its_weights_keeps_the_plain_layout():
    options = {'model.detector.backbone': dict(conv_cfg=dict(type='ConvWS'))}
    runner = train(det_config(1, options))
    assert runner.model.memory_format == torch.contiguous_format and logged(runner)['loss'] > 0


@pytest.mark.parametrize('mixes', [False, True])
def test_streams_share_a_pass_only_where_that_changes_nothing(mixes):
    runner = runner_for(det_config())
    runner.train_dataloader.dataset.streams['target'].dataset.pipeline.transforms[1].student.transforms.clear()
    if mixes:
        runner.model.student.backbone.register_forward_pre_hook(lambda _, inputs: inputs[0] - inputs[0].mean(0))
    losses_of(runner.model, first_batch(runner))
    assert runner.model.joins_passes is not mixes


def test_a_teacher_that_the_detector_hides_moves_with_the_model():
    model = MODELS.build(det_config().model)
    vars(model.student)['teacher_model'] = hidden = torch.nn.Linear(1, 1)  # as LD keeps its own
    model.double()
    assert hidden.weight.dtype == torch.float64
