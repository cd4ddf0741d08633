_base_ = './upernet_swin-s.py'

model = dict(
    backbone=dict(
        embed_dims=128, num_heads=[4, 8, 16, 32],
        init_cfg=dict(checkpoint='hf://timm/swin_base_patch4_window7_224.ms_in22k')),
    decode_head=dict(in_channels=[128, 256, 512, 1024]),
    auxiliary_head=dict(in_channels=512))
