# What UMT's four benchmarks share: the schedule, the pipelines, the loaders and the metric.
_base_ = '../det.py'

train_cfg = dict(type='AdaptationLoop', max_iters=80000, val_interval=10000)
param_scheduler = [dict(type='MultiStepLR', by_epoch=False, milestones=[50000], gamma=0.1)]

load = dict(type='LoadImageFromFile')
resize = dict(type='Resize', scale=(100000, 600), keep_ratio=True)  # the short side is 600, the long one uncapped
flip = dict(type='RandomFlip', prob=0.5)
train_pipeline = [load, dict(type='LoadAnnotations'), resize, flip, dict(type='PackDetInputs')]
test_pipeline = [load, resize, dict(type='LoadAnnotations'), dict(type='PackDetInputs')]
jitter = dict(type='StrongColour', jitter=0.4, hue=0.0, prob=1.0, grey_prob=0.0, blur_prob=0.0)
target_pipeline = [load, dict(
    type='DetViews', shared=[dict(type='RandomCropOrPad'), resize, flip], teacher=[jitter], student=[jitter])]

train_dataloader = dict(batch_size=1, num_workers=4, sampler=dict(type='InfiniteSampler'))
val_dataloader = dict(batch_size=1, num_workers=2, sampler=dict(type='DefaultSampler', shuffle=False))
val_evaluator = dict(type='NamedVOCMetric', eval_mode='11points')
test_dataloader = dict(val_dataloader)
test_evaluator = val_evaluator
