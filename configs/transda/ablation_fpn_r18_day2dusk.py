# A short, cheap round for comparing switches: it goes on from the warm-up, with online pseudo-labels.
_base_ = './transda_fpn_r18_day2dusk_stage0.py'

load_from = 'work_dirs/transda_fpn_r18_day2dusk_stage0/iter_500.pth'
model = dict(self_training=dict(online=True))
custom_hooks = [dict(type='MeanTeacher', momentum=0.96)]
train_cfg = dict(max_iters=100)
optim_wrapper = dict(optimizer=dict(lr=5e-4))
param_scheduler = [dict(type='LinearLR', by_epoch=False, end=10, start_factor=0.1),
                   dict(type='PolyLR', by_epoch=False, begin=10, end=100)]
