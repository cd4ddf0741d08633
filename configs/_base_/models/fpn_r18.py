# A Semantic FPN small enough to train on a CPU in minutes.
model = dict(
    type='EncoderDecoder',
    data_preprocessor=dict(
        type='SegDataPreProcessor', bgr_to_rgb=True, size=(192, 192),
        mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375]),
    backbone=dict(type='ResNet', depth=18, init_cfg=dict(type='Pretrained', checkpoint='hf://timm/resnet18.tv_in1k')),
    neck=dict(type='FPN', num_outs=4, in_channels=[64, 128, 256, 512], out_channels=64),
    decode_head=dict(
        type='FPNHead', num_classes=11, channels=64, norm_cfg=dict(type='BN'),
        in_index=[0, 1, 2, 3], in_channels=[64, 64, 64, 64], feature_strides=[4, 8, 16, 32]),
    train_cfg=dict(),
    test_cfg=dict(mode='whole'))
