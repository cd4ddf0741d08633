# A tiny CycleGAN between the clear and the murky scenes that `make demo` generates.
_base_ = '../_base_/cyclegan.py'

model = dict(short_side=None, generator=dict(base_channels=8, num_blocks=1), discriminator=dict(base_channels=8))
pipeline = [dict(type='LoadPatch', size=80)]
train_dataloader = dict(num_workers=0, dataset=dict(
    source=dict(root='scenes/clear/images', pipeline=pipeline),
    target=dict(root='scenes/murky/images', pipeline=pipeline)))
train_cfg = dict(max_iters=600)
adam = dict(optimizer=dict(lr=2e-3))
optim_wrapper = dict(generators=adam)
param_scheduler = dict(begin=300, end=600)
