# The benchmark's stock detector and schedule. Each pair gives the folders: data/<set>/<domain>/{train,test}[.json].
_base_ = ['./det.py', './models/faster-rcnn_r18.py']

load, resize = dict(type='LoadImageFromFile'), dict(type='Resize', scale=(320, 256), keep_ratio=True)
flip, pack = dict(type='RandomFlip', prob=0.5), dict(type='PackDetInputs')
train_dataloader = dict(batch_size=2, sampler=dict(type='InfiniteSampler'), dataset=dict(
    type='CocoDataset', ann_file='train.json', data_prefix=dict(img='train'),
    pipeline=[load, dict(type='LoadAnnotations'), resize, flip, pack]))
val_dataloader = dict(batch_size=1, sampler=dict(type='DefaultSampler', shuffle=False), dataset=dict(
    type='CocoDataset', ann_file='test.json', data_prefix=dict(img='test'), test_mode=True,
    pipeline=[load, resize, pack]))
val_evaluator = dict(type='CocoMetric', classwise=True)
test_cfg = None

train_cfg = dict(type='IterBasedTrainLoop', max_iters=400, val_interval=400)
optim_wrapper = dict(
    type='OptimWrapper', optimizer=dict(type='AdamW', lr=5e-4, weight_decay=0.05), clip_grad=dict(max_norm=10),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.2))))
param_scheduler = [dict(type='LinearLR', by_epoch=False, end=30, start_factor=0.05),
                   dict(type='CosineAnnealingLR', by_epoch=False, begin=30, end=400)]
