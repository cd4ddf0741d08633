"""`mmda adapt` on the toolboxes' own configs."""

import copy
from pathlib import Path

import pytest
import torch
from mmengine.registry import MODELS

from mmda_plugins.engine.configs import load_config
from mmda_plugins.engine.history import logged_series
from support.tiny import mmda
from support.zoo import stock_config

THIN = {'model.backbone.base_channels': 4, 'model.backbone.stem_channels': 8}
FPN = {**THIN, 'model.neck.in_channels': [16, 32, 64, 128]}
FEW = {'model.train_cfg.rpn_proposal.max_per_img': 20, 'model.test_cfg.rpn.max_per_img': 10}
CASES = {
    'faster-rcnn': ('mmdet', 'faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py', {**FPN, **FEW}),
    'cascade-rcnn': ('mmdet', 'cascade_rcnn/cascade-rcnn_r50_fpn_1x_coco.py', {**FPN, **FEW}),
    'mask-rcnn, repeated data': ('mmdet', 'mask_rcnn/mask-rcnn_r50_fpn_ms-poly-3x_coco.py', {**FPN, **FEW}),
    'retinanet': ('mmdet', 'retinanet/retinanet_r50_fpn_1x_coco.py', {**FPN, 'model.test_cfg.score_thr': 0.0}),
    'fcos': (
        'mmdet',
        'fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py',
        {**FPN, 'model.bbox_head.norm_cfg': dict(type='GN', num_groups=4), 'model.test_cfg.score_thr': 0.0},
    ),
    'rtmdet, mosaic, ema, pipeline switch': (
        'mmdet',
        'rtmdet/rtmdet_tiny_8xb32-300e_coco.py',
        {'model.bbox_head.exp_on_reg': True},
    ),
    'yolox, mixing wrapper': ('mmdet', 'yolox/yolox_nano_8xb8-300e_coco.py', {'model.test_cfg.score_thr': 0.0}),
    'dino': (
        'mmdet',
        'dino/dino-4scale_r50_8xb2-12e_coco.py',
        {
            **THIN,
            'model.neck.in_channels': [32, 64, 128],
            'model.num_queries': 20,
            'model.test_cfg.max_per_img': 10,
            'model.encoder.num_layers': 1,
            'model.decoder.num_layers': 2,
        },
    ),
    'upernet': (
        'mmseg',
        'upernet/upernet_r50_4xb2-40k_cityscapes-512x1024.py',
        {
            **THIN,
            'model.decode_head': dict(in_channels=[16, 32, 64, 128], channels=16),
            'model.auxiliary_head.in_channels': 64,
        },
    ),
    'deeplabv3+': (
        'mmseg',
        'deeplabv3plus/deeplabv3plus_r50-d8_4xb2-40k_cityscapes-512x1024.py',
        {
            **THIN,
            'model.decode_head': dict(in_channels=128, c1_in_channels=16, channels=16),
            'model.auxiliary_head.in_channels': 64,
        },
    ),
    'segformer': (
        'mmseg',
        'segformer/segformer_mit-b0_8xb1-160k_cityscapes-1024x1024.py',
        {'model.test_cfg': dict(crop_size=(96, 96), stride=(64, 64))},
    ),
    'ocrnet, cascade of heads': (
        'mmseg',
        'ocrnet/ocrnet_r101-d8_4xb2-40k_cityscapes-512x1024.py',
        {
            **THIN,
            'model.backbone.depth': 50,
            'model.decode_head.0': dict(in_channels=64, channels=16),
            'model.decode_head.1': dict(in_channels=128, channels=16, ocr_channels=8),
        },
    ),
}


def adapt(config, *words):
    for extra in sorted(Path('scenes/murky/images').iterdir())[2:]:
        extra.unlink()
    return mmda('adapt', config, '--target', 'scenes/murky', '--work-dir', 'out', '--steps', 2, *words)


@pytest.mark.parametrize('case', CASES)
def test_the_adapted_model_fits_the_unchanged_config(case):
    toolbox, name, options = CASES[case]
    config = stock_config(toolbox, name, **options, **{'default_hooks.checkpoint.save_best': 'auto'})
    method = ('--method', 'transda') if case in ('upernet', 'segformer') else ()
    assert adapt(config, *method, '--set', 'threshold=0.0') == 0
    weights = torch.load('out/adapted.pth', weights_only=True)['state_dict']
    MODELS.build(copy.deepcopy(load_config(config).model)).load_state_dict(weights, strict=True)
    series = logged_series('out/training')
    assert sum(values[-1] for name, (_, values) in series.items() if name.startswith('target.') and 'loss' in name) > 0
    assert ('source.loss_mask' in series) == case.startswith('mask') and 'target.loss_mask' not in series
    written = load_config('out/config.py')
    assert [hook.type for hook in written.custom_hooks] == ['MeanTeacher', 'HealthGuard']
    assert 'save_best' not in written.default_hooks.checkpoint


def test_an_epoch_schedule_with_repeated_data_becomes_steps():
    toolbox, name, options = CASES['mask-rcnn, repeated data']
    assert (
        mmda(
            'adapt',
            stock_config(toolbox, name, **options),
            '--target',
            'scenes/murky',
            '--work-dir',
            'out',
            '--dry-run',
            '--set',
            'length=2',
        )
        == 0
    )
    assert load_config('out/config.py').train_cfg.max_iters == 2 * 12 * (
        3 * 8 // 2
    )  # 12 epochs of 8 images, 3 times over


@pytest.mark.parametrize(
    ('name', 'reason'),
    [
        ('solo/solo_r50_fpn_1x_coco.py', 'no box head'),
        ('yolact/yolact_r50_1xb8-55e_coco.py', 'needs masks'),
        ('fast_rcnn/fast-rcnn_r50_fpn_1x_coco.py', 'stored proposals'),
        ('rpn/rpn_r50_fpn_1x_coco.py', 'no box head'),
        ('htc/htc_r50_fpn_1x_coco.py', 'needs masks'),
    ],
)
def test_what_cannot_be_adapted_is_refused_with_the_reason(name, reason, capsys):
    import mmdet

    assert adapt(Path(mmdet.__file__).parent / '.mim/configs' / name) == 1
    assert reason in capsys.readouterr().err and not Path('out').exists()
