_base_ = './upernet_swin-s.py'

model = dict(
    backbone=dict(
        _delete_=True, type='ResNet', depth=101, norm_cfg=_base_.norm,
        init_cfg=dict(type='Pretrained', checkpoint='hf://timm/resnet101.tv_in1k')),
    decode_head=dict(in_channels=[256, 512, 1024, 2048]),
    auxiliary_head=dict(in_channels=1024))
