# A CycleGAN small enough for a CPU: a few minutes on one core.
_base_ = '../_base_/cyclegan.py'

model = dict(
    short_side=128, generator=dict(base_channels=16, num_blocks=3), discriminator=dict(base_channels=16, num_conv=2))
pipeline = [dict(type='LoadPatch', size=80, short_side=128)]
train_dataloader = dict(num_workers=0, dataset=dict(
    source=dict(root='data/cells/pbc/train', pipeline=pipeline),
    target=dict(root='data/cells/bccd/train', pipeline=pipeline)))
train_cfg = dict(max_iters=2000)
param_scheduler = dict(begin=1000, end=2000)
