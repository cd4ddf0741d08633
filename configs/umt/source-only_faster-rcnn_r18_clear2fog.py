# As many further steps as the other rows take, with the same augmentation and the same averaging.
_base_ = './burn-in_faster-rcnn_r18_clear2fog.py'

load_from = 'work_dirs/burn-in_faster-rcnn_r18_clear2fog/iter_400.pth'
custom_hooks = [dict(type='MeanTeacher', momentum=0.97)]
train_cfg = dict(max_iters=250)
param_scheduler = [dict(type='LinearLR', by_epoch=False, end=20, start_factor=0.05),
                   dict(type='CosineAnnealingLR', by_epoch=False, begin=20, end=250)]
