# The benchmark's stock segmentor and schedule. Each pair names data/<set>/<domain>/<split>/{images,labels}.
_base_ = ['./seg.py', './models/fpn_r18.py']

load, labels, pack = dict(type='LoadImageFromFile'), dict(type='LoadAnnotations'), dict(type='PackSegInputs')
zoom, flip = dict(type='RandomResize', ratio_range=(0.8, 1.25), keep_ratio=True), dict(type='RandomFlip', prob=0.5)
folders = dict(type='BaseSegDataset', data_prefix=dict(img_path='images', seg_map_path='labels'))
train_dataloader = dict(batch_size=4, sampler=dict(type='InfiniteSampler'), dataset=dict(folders))
val_dataloader = dict(batch_size=1, sampler=dict(type='DefaultSampler', shuffle=False), dataset=dict(folders))
val_evaluator = dict(type='IoUMetric')
test_cfg = None

optim_wrapper = dict(
    type='OptimWrapper', optimizer=dict(type='AdamW', lr=1e-3, weight_decay=0.01),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.2))))
