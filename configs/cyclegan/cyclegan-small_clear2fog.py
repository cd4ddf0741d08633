# For UMT's miniature. Patches are as high as the images, since the fog thickens towards the horizon.
_base_ = '../_base_/cyclegan.py'

model = dict(short_side=None, loss_config=dict(id_loss_weight=0.0),
             generator=dict(base_channels=16, num_blocks=4), discriminator=dict(base_channels=16))
pipeline = [dict(type='LoadPatch', size=160)]
train_dataloader = dict(num_workers=0, dataset=dict(
    source=dict(root='data/fog_cars/clear/train', pipeline=pipeline),
    target=dict(root='data/fog_cars/fog/train', pipeline=pipeline)))
train_cfg = dict(max_iters=3000)
param_scheduler = dict(begin=1500, end=3000)
