# The paper's model in miniature: Swin-T, narrow heads, a higher and constant rate, and a Dice loss for small classes.
# It has a momentum network too, and as many steps as TransDA's three stages together, so that the other rows differ
# from it by their use of the target alone.
_base_ = ['../_base_/seg.py', '../_base_/models/upernet_swin-s.py', '../_base_/datasets/idda2cityscapes.py']

_base_.model.merge(dict(
    data_preprocessor=dict(size=(192, 384), size_divisor=None),
    backbone=dict(depths=[2, 2, 6, 2], drop_path_rate=0.1,
                  init_cfg=dict(checkpoint='hf://timm/swin_tiny_patch4_window7_224.ms_in1k')),
    decode_head=dict(num_classes=16, channels=128),
    auxiliary_head=dict(num_classes=16, channels=128)))
model = dict(_delete_=True, type='MomentumSegmentor', segmentor=_base_.model,
             terms=[dict(type='SupervisedLoss', dice=1.0)])
custom_hooks = [dict(type='MeanTeacher', momentum=0.98, ramp=True)]

train_cfg = dict(type='AdaptationLoop', max_iters=600, amp=True)
optim_wrapper = dict(
    type='OptimWrapper', optimizer=dict(type='AdamW', lr=1e-3, weight_decay=0.01),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1))))
param_scheduler = [dict(type='LinearLR', by_epoch=False, end=15, start_factor=0.05)]
default_hooks = dict(checkpoint=dict(max_keep_ckpts=1, save_optimizer=False))
