# The paper's model in miniature, for a CPU: Swin-T with its first two stages frozen, narrow heads, and a higher rate.
# It has a momentum network too, and as many steps as TransDA's three stages together, so that the other rows differ
# from it by their use of the target alone.
_base_ = ['../_base_/seg.py', '../_base_/models/upernet_swin-s.py', '../_base_/datasets/idda2cityscapes.py']

_base_.model.merge(dict(
    data_preprocessor=dict(size=(112, 224), size_divisor=None),
    backbone=dict(depths=[2, 2, 6, 2], drop_path_rate=0.1, frozen_stages=2,
                  init_cfg=dict(checkpoint='hf://timm/swin_tiny_patch4_window7_224.ms_in1k')),
    decode_head=dict(num_classes=16, channels=64),
    auxiliary_head=dict(num_classes=16, channels=64)))
model = dict(_delete_=True, type='MomentumSegmentor', segmentor=_base_.model)
custom_hooks = [dict(type='MeanTeacher', momentum=0.96, ramp=True)]

train_cfg = dict(type='AdaptationLoop', max_iters=240, amp=True)
optim_wrapper = dict(
    type='OptimWrapper', optimizer=dict(type='AdamW', lr=2e-3, weight_decay=0.01),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.04))))
param_scheduler = [dict(type='LinearLR', by_epoch=False, end=15, start_factor=0.05)]
default_hooks = dict(checkpoint=dict(max_keep_ckpts=1, save_optimizer=False))
