# The warm-up of full TransDA on Swin-T.
_base_ = './source-only_fpn_swin-t_day2dusk.py'

model = dict(
    _delete_=True, type='MomentumSegmentor', segmentor=_base_.model, mopl=True, mofa=True, teacher_stats='student',
    terms=[dict(type='SupervisedLoss', dice=1.0)],  # not in the paper: without it, small classes need more steps
    discriminator=dict(type='DynamicWeightDiscriminator', dynamic_weights=True, class_level=False))
custom_hooks = [dict(type='MeanTeacher', momentum=0.98, ramp=True), dict(type='SmoothnessHook', interval=25, images=2)]

jitter = dict(type='StrongColour', jitter=0.5, hue=0.05, prob=1.0, grey_prob=0.0, blur_prob=0.0)
source = _base_.train_dataloader.dataset
load, annotations, *geometry, pack = source.pipeline
train_dataloader = dict(dataset=dict(
    _delete_=True, type='DomainStreams', rare_classes=True,
    source=dict(source, pipeline=[load, annotations, *geometry, jitter, pack]),
    target=dict(type='ImageFolder', root='data/camvid/dusk/train/images',
                pipeline=[load, dict(type='SegViews', shared=geometry, student=[jitter])])))
val_cfg = dict(type='BothNetworksValLoop')
