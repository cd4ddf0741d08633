# For UMT's miniature. Patches are as high as the images, since the fog thickens towards the horizon.
_base_ = '../_base_/cyclegan.py'

network = dict(type='ResnetGenerator', in_channels=3, out_channels=1, base_channels=16, num_blocks=3)
# Instance norm would hide an image's brightness from the discriminator, and the generator needs little holding.
model = dict(
    short_side=None, loss_config=dict(cycle_loss_weight=2.0, id_loss_weight=0.0),
    generator=dict(_delete_=True, type='FogGenerator', network=network),
    discriminator=dict(base_channels=16, norm_cfg=dict(type='GN', num_groups=1)))
pipeline = [dict(type='LoadPatch', size=160)]
train_dataloader = dict(num_workers=0, dataset=dict(
    source=dict(root='data/fog_cars/clear/train', pipeline=pipeline),
    target=dict(root='data/fog_cars/fog/train', pipeline=pipeline)))
train_cfg = dict(max_iters=800)
param_scheduler = dict(begin=400, end=800)
