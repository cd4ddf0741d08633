_base_ = ['../_base_/seg.py', '../_base_/models/fpn_r18.py', '../_base_/datasets/day2dusk.py']

train_cfg = dict(type='AdaptationLoop', max_iters=500, val_interval=500)
optim_wrapper = dict(
    type='OptimWrapper', optimizer=dict(type='AdamW', lr=1e-3, weight_decay=0.01),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.2))))
param_scheduler = [dict(type='LinearLR', by_epoch=False, end=30, start_factor=0.05),
                   dict(type='PolyLR', by_epoch=False, begin=30, end=500)]
