# The default recipe for detection, as `mmda adapt` would set it up.
_base_ = './source-only_faster-rcnn_r50_fpn_cityscapes2foggy.py'

model = dict(_delete_=True, type='UnbiasedMeanTeacher', detector=_base_.model, distill=dict(type='SoftDistillHead'))
custom_hooks = [dict(type='MeanTeacher', momentum=0.9995, burn_in=30000, ramp=True),
                dict(type='HealthGuard', interval=3750)]

foggy = 'data/cityscapes/leftImg8bit_foggy/train'
strong = [dict(type='RandomZoom'), dict(type='StrongColour')]
views = dict(type='DetViews', shared=[_base_.resize, _base_.flip],
             student=[*strong, dict(type='MaskBlocks', ratio=0.3)])
train_dataloader = dict(dataset=dict(
    _delete_=True, type='DomainStreams',
    source=dict(_base_.train_dataloader.dataset, pipeline=[
        _base_.load, _base_.annotations, _base_.resize, _base_.flip, *strong, _base_.pack]),
    target=dict(type='ImageFolder', root=foggy, pipeline=[_base_.load, views])))

train_cfg = dict(max_iters=60000)
val_cfg = dict(type='BothNetworksValLoop')
param_scheduler = [dict(type='LinearLR', by_epoch=False, end=500, start_factor=0.001),
                   dict(type='CosineAnnealingLR', by_epoch=False, begin=500, end=60000)]
