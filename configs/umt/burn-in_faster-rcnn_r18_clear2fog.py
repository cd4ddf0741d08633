# UMT's ladder in miniature. Every row starts from this detector, which has seen clear images alone.
_base_ = ['../_base_/det.py', '../_base_/models/faster-rcnn_r18.py', '../_base_/datasets/clear2fog.py']

_base_.model.merge(dict(
    rpn_head=dict(anchor_generator=dict(scales=[2, 4])), roi_head=dict(bbox_head=dict(num_classes=1)),
    train_cfg=dict(rpn=dict(assigner=dict(ignore_iof_thr=0.5)), rcnn=dict(assigner=dict(ignore_iof_thr=0.5)))))
model = dict(_delete_=True, type='UnbiasedMeanTeacher', detector=_base_.model)
custom_hooks = [dict(type='MeanTeacher', momentum=0.97, ramp=True)]

train_cfg = dict(type='AdaptationLoop', max_iters=400, amp=True)
optim_wrapper = dict(
    type='OptimWrapper', optimizer=dict(type='AdamW', lr=5e-4, weight_decay=0.05), clip_grad=dict(max_norm=10),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.2))))
param_scheduler = [dict(type='LinearLR', by_epoch=False, end=30, start_factor=0.05),
                   dict(type='CosineAnnealingLR', by_epoch=False, begin=30, end=400)]
