# CycleGAN's usual settings. A config that inherits this names the two folders.
_base_ = './runtime.py'
default_scope = 'mmagic'
custom_imports = dict(imports=['mmda_plugins.translate.cyclegan'])

model = dict(
    type='FolderCycleGAN', short_side=600, buffer_size=50, loss_config=dict(cycle_loss_weight=10.0, id_loss_weight=5.0),
    generator=dict(type='ResnetGenerator', in_channels=3, out_channels=3, base_channels=64, num_blocks=9),
    discriminator=dict(type='PatchDiscriminator', in_channels=3, base_channels=64, norm_cfg=dict(type='IN')))
model_wrapper_cfg = dict(type='MMSeparateDistributedDataParallel', broadcast_buffers=False)

folder = dict(type='ImageFolder', pipeline=[dict(type='LoadPatch', size=256, short_side=model['short_side'])])
train_dataloader = dict(batch_size=1, num_workers=2, dataset=dict(type='DomainStreams', source=folder, target=folder))

train_cfg = dict(type='AdaptationLoop', max_iters=100000)
adam = dict(optimizer=dict(type='Adam', lr=2e-4, betas=(0.5, 0.999)))
optim_wrapper = dict(constructor='MultiOptimWrapperConstructor', generators=adam, discriminators=adam)
param_scheduler = dict(type='LinearLR', by_epoch=False, begin=50000, end=100000, start_factor=1.0, end_factor=0.0)
