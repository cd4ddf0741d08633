# The warm-up: the source's labels and the adversarial loss, with no pseudo-labels yet.
_base_ = './source-only_upernet_swin-s_gta2cityscapes.py'

model = dict(
    _delete_=True, type='MomentumSegmentor', segmentor=_base_.model, mopl=True, mofa=True, teacher_stats='target',
    discriminator=dict(type='DynamicWeightDiscriminator', class_level=False))
custom_hooks = [dict(type='MeanTeacher', momentum=0.999)]
train_dataloader = dict(dataset=dict(
    _delete_=True, type='DomainStreams', source=_base_.train_dataloader.dataset, target=_base_.target,
    rare_classes=True))
val_cfg = dict(type='BothNetworksValLoop')
