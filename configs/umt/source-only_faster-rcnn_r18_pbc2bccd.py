_base_ = ['../_base_/det.py', '../_base_/models/faster-rcnn_r18.py', '../_base_/datasets/pbc2bccd.py']

train_cfg = dict(type='AdaptationLoop', max_iters=400, val_interval=400)
optim_wrapper = dict(
    type='OptimWrapper', optimizer=dict(type='AdamW', lr=5e-4, weight_decay=0.05), clip_grad=dict(max_norm=10),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.2))))
param_scheduler = [dict(type='LinearLR', by_epoch=False, end=30, start_factor=0.05),
                   dict(type='CosineAnnealingLR', by_epoch=False, begin=30, end=400)]
