# A tiny stock detector for the scenes that `make demo` generates. It trains from scratch, so nothing is downloaded.
_base_ = ['../_base_/det.py', '../_base_/models/faster-rcnn_r18.py']

model = dict(
    backbone=dict(base_channels=16, stem_channels=16, frozen_stages=-1, norm_eval=False, init_cfg=None,
                  norm_cfg=dict(type='GN', num_groups=4), num_stages=3, strides=(1, 2, 2), dilations=(1, 1, 1),
                  out_indices=(1, 2)),
    neck=dict(in_channels=[32, 64], out_channels=32, num_outs=2),
    rpn_head=dict(in_channels=32, feat_channels=32, anchor_generator=dict(strides=[8, 16], ratios=[1])),
    roi_head=dict(bbox_roi_extractor=dict(featmap_strides=[8], out_channels=32),
                  bbox_head=dict(in_channels=32, fc_out_channels=96)),
    train_cfg=dict(rpn_proposal=dict(max_per_img=60), rcnn=dict(sampler=dict(num=32))),
    test_cfg=dict(rpn=dict(max_per_img=40)))

scenes = dict(type='CocoDataset', metainfo=dict(classes=('disc', 'square', 'triangle')), data_root='scenes')
load, resize = dict(type='LoadImageFromFile'), dict(type='Resize', scale=(128, 96), keep_ratio=True)
train_dataloader = dict(batch_size=4, sampler=dict(type='InfiniteSampler'), dataset=dict(
    scenes, ann_file='clear/boxes.json', data_prefix=dict(img='clear/images'), pipeline=[
        load, dict(type='LoadAnnotations'), resize, dict(type='RandomFlip', prob=0.5), dict(type='PackDetInputs')]))
val_dataloader = test_dataloader = dict(batch_size=1, sampler=dict(type='DefaultSampler', shuffle=False), dataset=dict(
    scenes, ann_file='murky_test/boxes.json', data_prefix=dict(img='murky_test/images'), test_mode=True,
    pipeline=[load, resize, dict(type='PackDetInputs')]))
val_evaluator = test_evaluator = dict(type='CocoMetric', ann_file='scenes/murky_test/boxes.json')

train_cfg = dict(type='IterBasedTrainLoop', max_iters=500, val_interval=500)
optim_wrapper = dict(type='OptimWrapper', optimizer=dict(type='AdamW', lr=2e-3), clip_grad=dict(max_norm=10))
param_scheduler = [dict(type='LinearLR', by_epoch=False, end=30, start_factor=0.05),
                   dict(type='CosineAnnealingLR', by_epoch=False, begin=30, end=500)]
