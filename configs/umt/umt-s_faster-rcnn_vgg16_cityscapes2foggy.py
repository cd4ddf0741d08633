# UMT-S: a plain mean teacher.
_base_ = './source-only_faster-rcnn_vgg16_cityscapes2foggy.py'

model = dict(
    _delete_=True, type='UnbiasedMeanTeacher', detector=_base_.model,
    distill=dict(type='CrossDomainDistillHead', loss_weight=0.01, score_thr=0.8))
custom_hooks = [dict(type='MeanTeacher', momentum=0.99)]
train_dataloader = dict(dataset=dict(
    _delete_=True, type='DomainStreams', source=_base_.train_dataloader.dataset, target=_base_.target))
val_cfg = dict(type='BothNetworksValLoop')
