# For UMT's miniature. Patches are as high as the images, since the fog thickens towards the horizon.
_base_ = '../_base_/cyclegan.py'

model = dict(short_side=None, generator=dict(base_channels=32, num_blocks=6), discriminator=dict(base_channels=32))
pipeline = [dict(type='LoadPatch', size=160)]
train_dataloader = dict(batch_size=4, num_workers=1, dataset=dict(
    source=dict(root='data/fog_cars/clear/train', pipeline=pipeline),
    target=dict(root='data/fog_cars/fog/train', pipeline=pipeline)))
train_cfg = dict(max_iters=2000)
param_scheduler = dict(begin=1000, end=2000)
