# A tiny stock segmentor for the scenes that `make demo` generates. It trains from scratch, so nothing is downloaded.
_base_ = ['../_base_/seg.py', '../_base_/models/fpn_r18.py']

model = dict(
    data_preprocessor=dict(size=(80, 80)),
    backbone=dict(base_channels=16, stem_channels=16, init_cfg=None),
    neck=dict(in_channels=[16, 32, 64, 128], out_channels=32),
    decode_head=dict(num_classes=4, in_channels=[32, 32, 32, 32], channels=32))

scenes = dict(
    type='BaseSegDataset', metainfo=dict(classes=('ground', 'disc', 'square', 'triangle')),
    data_prefix=dict(img_path='images', seg_map_path='labels'))
load, labels, pack = dict(type='LoadImageFromFile'), dict(type='LoadAnnotations'), dict(type='PackSegInputs')
train_dataloader = dict(batch_size=4, sampler=dict(type='InfiniteSampler'), dataset=dict(
    scenes, data_root='scenes/clear',
    pipeline=[load, labels, dict(type='RandomCrop', crop_size=(80, 80)), dict(type='RandomFlip', prob=0.5), pack]))
val_dataloader = test_dataloader = dict(
    batch_size=1, sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(scenes, data_root='scenes/murky_test', pipeline=[load, labels, pack]))
val_evaluator = test_evaluator = dict(type='IoUMetric')

train_cfg = dict(type='IterBasedTrainLoop', max_iters=500, val_interval=500)
optim_wrapper = dict(type='OptimWrapper', optimizer=dict(type='AdamW', lr=3e-3))
param_scheduler = [dict(type='PolyLR', by_epoch=False, end=500)]
