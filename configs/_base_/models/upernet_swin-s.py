norm = dict(type='SyncBN')
model = dict(
    type='EncoderDecoder',
    data_preprocessor=dict(
        type='SegDataPreProcessor', bgr_to_rgb=True, size_divisor=8,
        mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375]),
    backbone=dict(
        type='SwinTransformer', embed_dims=96, depths=[2, 2, 18, 2], num_heads=[3, 6, 12, 24], drop_path_rate=0.3,
        init_cfg=dict(type='Pretrained', checkpoint='hf://timm/swin_small_patch4_window7_224.ms_in1k')),
    decode_head=dict(
        type='UPerHead', num_classes=19, channels=512, norm_cfg=norm,
        in_index=[0, 1, 2, 3], in_channels=[96, 192, 384, 768]),
    auxiliary_head=dict(
        type='FCNHead', num_classes=19, channels=256, norm_cfg=norm, num_convs=1, concat_input=False,
        in_index=2, in_channels=384, loss_decode=dict(type='CrossEntropyLoss', loss_weight=0.4)),
    train_cfg=dict(),
    test_cfg=dict(mode='whole'))
