# UMT-S: a plain mean teacher. For this short schedule λ is 1, not 0.01, and there is a burn-in.
_base_ = './source-only_faster-rcnn_r18_pbc2bccd.py'

model = dict(
    _delete_=True, type='UnbiasedMeanTeacher', detector=_base_.model,
    distill=dict(type='CrossDomainDistillHead', loss_weight=1.0, score_thr=0.8))
custom_hooks = [dict(type='MeanTeacher', momentum=0.99, burn_in=400)]

jitter = dict(type='StrongColour', jitter=0.4, hue=0.05, prob=1.0, grey_prob=0.0, blur_prob=0.0)
views = dict(
    type='DetViews', shared=[_base_.resize, dict(type='RandomFlip', prob=0.5)],
    student=[dict(type='RandomCropOrPad'), jitter])
train_dataloader = dict(dataset=dict(
    _delete_=True, type='DomainStreams', source=_base_.train_dataloader.dataset,
    target=dict(type='ImageFolder', root='data/cells/bccd/train', pipeline=[dict(type='LoadImageFromFile'), views])))

train_cfg = dict(max_iters=800, val_interval=800)
val_cfg = dict(type='BothNetworksValLoop')
param_scheduler = [dict(type='LinearLR', by_epoch=False, end=30, start_factor=0.05),
                   dict(type='CosineAnnealingLR', by_epoch=False, begin=30, end=800)]
