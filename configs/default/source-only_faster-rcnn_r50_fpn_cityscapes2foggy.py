# ResNet-50 FPN on Cityscapes at full size, tested on all three fog levels, as in ALDI.
_base_ = ['../_base_/det.py', '../_base_/models/faster-rcnn_r18.py']

model = dict(
    backbone=dict(
        depth=50, out_indices=(0, 1, 2, 3), norm_cfg=dict(type='BN', requires_grad=False),
        init_cfg=dict(checkpoint='hf://timm/resnet50.tv_in1k')),
    neck=dict(num_outs=5, in_channels=[256, 512, 1024, 2048], out_channels=256),
    rpn_head=dict(in_channels=256, feat_channels=256, anchor_generator=dict(strides=[4, 8, 16, 32, 64], scales=[8])),
    roi_head=dict(
        bbox_roi_extractor=dict(featmap_strides=[4, 8, 16, 32], out_channels=256, roi_layer=dict(sampling_ratio=0)),
        bbox_head=dict(num_classes=8, in_channels=256, fc_out_channels=1024)),
    train_cfg=dict(rpn_proposal=dict(nms_pre=2000, max_per_img=1000),
                   rcnn=dict(sampler=dict(num=512, pos_fraction=0.25))),
    test_cfg=dict(rpn=dict(nms_pre=1000, max_per_img=1000)))

load, annotations, pack = dict(type='LoadImageFromFile'), dict(type='LoadAnnotations'), dict(type='PackDetInputs')
resize, flip = dict(type='Resize', scale=(2048, 1024), keep_ratio=True), dict(type='RandomFlip', prob=0.5)
fog = [0.005, 0.01, 0.02]
train_dataloader = dict(batch_size=2, num_workers=4, sampler=dict(type='InfiniteSampler'), dataset=dict(
    type='CityscapesBoxesDataset', data_root='data/cityscapes', filter_cfg=dict(filter_empty_gt=True),
    data_prefix=dict(img='leftImg8bit/train', instances='gtFine/train'),
    pipeline=[load, annotations, resize, flip, pack]))
val_dataloader = test_dataloader = dict(
    batch_size=1, num_workers=2, sampler=dict(type='DefaultSampler', shuffle=False), dataset=dict(
        type='CityscapesBoxesDataset', data_root='data/cityscapes', fog=fog, test_mode=True,
        data_prefix=dict(img='leftImg8bit_foggy/val', instances='gtFine/val'),
        pipeline=[load, resize, annotations, pack]))
val_evaluator = test_evaluator = dict(type='NamedVOCMetric', eval_mode='area')

# For 4 GPUs.
train_cfg = dict(type='AdaptationLoop', max_iters=20000, val_interval=5000)
optim_wrapper = dict(type='OptimWrapper', optimizer=dict(type='SGD', lr=0.01, momentum=0.9, weight_decay=1e-4))
param_scheduler = [dict(type='LinearLR', by_epoch=False, end=500, start_factor=0.001),
                   dict(type='CosineAnnealingLR', by_epoch=False, begin=500, end=20000)]
