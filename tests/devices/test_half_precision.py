"""Every loss under float16 with a GradScaler, and on the device, against float32 on the CPU."""

import copy

import numpy as np
import pytest
import torch
from mmdet.structures import DetDataSample
from mmengine.registry import MODELS
from mmengine.structures import InstanceData
from torch import nn

from mmda_plugins.det.boxes import project_boxes
from mmda_plugins.engine.optim import build_student_optim
from mmda_plugins.engine.precision import MixedPrecision, half_type
from support.tiny import det_config, runner_for, same_weights, seg_config

BOXES = torch.tensor([[1101.0, 601, 1107, 607], [100, 100, 700, 700]])
SGD = dict(optimizer=dict(type='SGD', lr=1e-3))


@MODELS.register_module()
class PooledBackbone(nn.Module):
    """Cheap enough for full-sized images in a CPU's float16."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 8, 1)

    def forward(self, images):
        return (self.conv(nn.functional.avg_pool2d(images, 32)),)


def sample(boxes=None):
    meta = dict(img_shape=(800, 1333), ori_shape=(800, 1333), scale_factor=(1.0, 1.0), homography_matrix=np.eye(3))
    truth = {} if boxes is None else dict(gt_instances=InstanceData(bboxes=boxes.clone(), labels=torch.tensor([0, 1])))
    return DetDataSample(metainfo=meta, **truth)


def large_batch():
    image = torch.arange(3 * 800 * 1333).view(3, 800, 1333).remainder(251).byte()
    source, target, weak = (dict(inputs=[image], data_samples=[sample(boxes)]) for boxes in (BOXES, None, None))
    return dict(source=source, target=dict(target, weak=weak))


def large_detector(kind):
    model = det_config().model
    detector = model.detector
    detector.backbone, detector.neck = dict(type='PooledBackbone'), None
    anchors = dict(type='AnchorGenerator', strides=[32], scales=[0.25, 18], ratios=[1])
    if kind == 'dense':  # its head takes a matrix product of distances, and scores by overlap
        anchors = dict(type='AnchorGenerator', strides=[32], octave_base_scale=16, scales_per_octave=1, ratios=[1])
        head = dict(type='GFLHead', num_classes=3, in_channels=8, feat_channels=32, stacked_convs=1)
        head.update(anchor_generator=anchors, loss_cls=dict(type='QualityFocalLoss'), loss_bbox=dict(type='GIoULoss'))
        model.detector = dict(
            type='GFL',
            data_preprocessor=detector.data_preprocessor,
            backbone=detector.backbone,
            neck=None,
            bbox_head=head,
            train_cfg=dict(assigner=dict(type='ATSSAssigner', topk=9), allowed_border=-1, pos_weight=-1),
            test_cfg=dict(detector.test_cfg.rcnn, nms_pre=10, min_bbox_size=0),
        )
        return model
    detector.rpn_head.update(in_channels=8, feat_channels=8, anchor_generator=anchors)
    detector.roi_head.bbox_roi_extractor.update(featmap_strides=[32], out_channels=8)
    detector.roi_head.bbox_head.in_channels = 8
    for stage in (detector.train_cfg.rpn, detector.train_cfg.rcnn):
        stage.sampler.num = 10_000  # all of them, so that no random draw differs between devices
    detector.train_cfg.rpn_proposal.max_per_img = 1
    if kind == 'soft':
        model.distill.type = 'SoftDistillHead'
    else:
        detector.roi_head.update(type='ConfidenceBranchRoIHead', hint_share=1.0)
    return model


def one_step(model, batch, device, amp):
    """The losses, the optimizer wrapper, and how the weights moved."""
    model = copy.deepcopy(model).to(device).train()
    wrapper = build_student_optim(model, dict(SGD, loss_scale=dict(init_scale=64.0)), amp)
    before = torch.cat([weight.detach().flatten() for weight in model.student.parameters()])
    losses = model.train_step(copy.deepcopy(batch), wrapper)
    moved = torch.cat([weight.detach().flatten() for weight in model.student.parameters()]) - before
    return {name: value.item() for name, value in losses.items() if 'loss' in name}, wrapper, moved.cpu()


def assert_like_float32_on_a_cpu(model, batch, device):
    expected, _, wanted = one_step(model, batch, 'cpu', False)
    for amp in ['float16'] + [False] * (device != 'cpu'):
        losses, wrapper, moved = one_step(model, batch, device, amp)
        assert losses == pytest.approx(expected, rel=0.03, abs=2e-3) and (losses != expected or not amp)
        assert wrapper.stepped and bool(wrapper.loss_scaler) == bool(amp)
        assert torch.cosine_similarity(moved, wanted, 0) > 0.97
    return expected


@pytest.mark.parametrize('kind', ['hard', 'soft', 'dense'])
def test_detection_losses_on_boxes_of_6_and_600_pixels(kind, device, det):
    torch.manual_seed(0)
    model = MODELS.build(large_detector(kind))
    model.init_weights()
    model.labeller.select = lambda prediction, weak: [
        InstanceData(bboxes=BOXES.to(one.bboxes), labels=one.labels.new_tensor([0, 1]), scores=one.scores.new_ones(2))
        for one in prediction
    ]
    assert assert_like_float32_on_a_cpu(model, large_batch(), device)['target.loss_bbox'] > 0


@pytest.mark.parametrize('soft', [False, True])
def test_segmentation_losses(soft, device):
    options = {'model.self_training.soft': soft, 'model.segmentor.decode_head.dropout_ratio': 0}
    options['model.terms'] = [dict(type='SupervisedLoss', dice=1.0)]
    runner = runner_for(seg_config(options={**options, 'model.discriminator.class_level': soft}))
    runner.model.init_weights()
    losses = assert_like_float32_on_a_cpu(runner.model, next(iter(runner.train_dataloader)), device)
    assert {'source.loss_dice', 'loss_adversarial', 'loss_similarity'} < set(losses)


@pytest.mark.parametrize('dtype', [torch.float16, torch.bfloat16])
def test_projected_boxes_keep_every_pixel_under_autocast(dtype, device):
    with torch.autocast(device, dtype):
        assert torch.equal(project_boxes(BOXES.to(device), sample(), sample()).cpu(), BOXES)


def test_a_step_that_overflows_is_skipped_by_student_and_teacher(device):
    runner = runner_for(
        seg_config(2, {'train_cfg.amp': 'float16', 'optim_wrapper.loss_scale': dict(init_scale=2.0**60)})
    )
    runner.model.init_weights()
    runner._init_model_weights = lambda: None
    before = copy.deepcopy(dict(runner.model.named_parameters()))
    runner.train()
    assert runner.optim_wrapper.loss_scaler.get_scale() == 2.0**58
    assert same_weights(dict(runner.model.named_parameters()), before)
    assert not runner.model.teacher.backbone.bn1.running_mean.any()


@pytest.mark.parametrize('built_in', [False, True])
def test_amp_suits_the_device(built_in, monkeypatch):
    monkeypatch.setattr(torch.ops.mkldnn, '_is_mkldnn_bf16_supported', lambda: built_in)
    assert half_type(True, 'cpu') == (torch.bfloat16 if built_in else None)
    assert [half_type(amp, 'cuda') for amp in (True, 'bfloat16', False)] == [torch.float16, torch.bfloat16, None]


@pytest.mark.parametrize(
    ('settings', 'side'),
    [(dict(kernel_size=5, padding=4, dilation=2, groups=96), 49), (dict(kernel_size=3, padding=1, stride=2), 1)],
    ids=['dilated depthwise', 'strided on one cell'],
)
def test_the_gradients_of_unusual_convolutions_are_right(settings, side, device):
    torch.manual_seed(0)
    conv, maps = torch.nn.Conv2d(96, 96, **settings).double(), torch.randn(2, 96, side, side)
    (wanted,) = torch.autograd.grad(conv(maps.double()).square().sum(), conv.weight)
    model = torch.nn.Sequential(conv).float().to(device, memory_format=torch.channels_last)
    with torch.autocast(device), MixedPrecision().confined(model, device):
        loss = model(maps.to(device, memory_format=torch.channels_last)).square().sum()
    (found,) = torch.autograd.grad(loss, conv.weight)
    assert (found.cpu() - wanted).norm() < 0.02 * wanted.norm()
