# One stage of TransDA on 4 GPUs. The decay aims past the stage's end, as the authors' does.
_base_ = '../seg.py'

train_cfg = dict(type='AdaptationLoop', max_iters=10000, val_interval=10000)
optim_wrapper = dict(type='OptimWrapper', optimizer=dict(type='AdamW', lr=6e-5, weight_decay=0.01))
param_scheduler = [dict(type='LinearLR', by_epoch=False, end=1500, start_factor=1e-6),
                   dict(type='PolyLR', by_epoch=False, begin=1500, end=31250, power=1.0)]
