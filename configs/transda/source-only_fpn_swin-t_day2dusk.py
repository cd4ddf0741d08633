# Swin-T under the small FPN head, with half the batch and a shorter schedule so that a CPU can run it.
_base_ = './source-only_fpn_r18_day2dusk.py'

model = dict(
    backbone=dict(
        _delete_=True, type='SwinTransformer', drop_path_rate=0.1,
        init_cfg=dict(type='Pretrained', checkpoint='hf://timm/swin_tiny_patch4_window7_224.ms_in1k')),
    neck=dict(in_channels=[96, 192, 384, 768]))
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1))))
train_dataloader = dict(batch_size=2)
train_cfg = dict(max_iters=250, val_interval=250)
param_scheduler = [dict(type='LinearLR', by_epoch=False, end=30, start_factor=0.05),
                   dict(type='PolyLR', by_epoch=False, begin=30, end=250)]
