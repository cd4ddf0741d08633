# The model zoo's RTMDet with its mosaic, padding, EMA and epochs, on a ResNet-18 and at 224 pixels.
_base_ = 'mmdet::rtmdet/rtmdet_tiny_8xb32-300e_coco.py'
custom_imports = dict(imports=['mmda_plugins.det'])  # for the hf:// weights

model = dict(
    data_preprocessor=dict(bgr_to_rgb=True, mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375]),
    backbone=dict(_delete_=True, type='ResNet', depth=18, frozen_stages=1, norm_eval=True, out_indices=(1, 2, 3),
                  init_cfg=dict(type='Pretrained', checkpoint='hf://timm/resnet18.tv_in1k')),
    neck=dict(in_channels=[128, 256, 512], out_channels=48),
    bbox_head=dict(in_channels=48, feat_channels=48, num_classes=3),
    test_cfg=dict(max_per_img=100, nms_pre=300))

side = (224, 224)
load, boxes, pack = dict(type='LoadImageFromFile'), dict(type='LoadAnnotations'), dict(type='PackDetInputs')
pad = dict(type='Pad', size=side, pad_val=dict(img=(114, 114, 114)))
ending = [dict(type='RandomCrop', crop_size=side), dict(type='YOLOXHSVRandomAug'), dict(type='RandomFlip', prob=0.5),
          pad, pack]
cells = dict(metainfo=dict(classes=('white cell', 'red cell', 'platelet')))
train_dataloader = dict(batch_size=4, num_workers=0, persistent_workers=False, pin_memory=False, dataset=dict(
    cells, data_root='data/cells/pbc', ann_file='train.json', data_prefix=dict(img='train'), pipeline=[
        load, boxes, dict(type='CachedMosaic', img_scale=side, max_cached_images=20, random_pop=False),
        dict(type='RandomResize', scale=(448, 448), ratio_range=(0.7, 1.3), keep_ratio=True), *ending]))
val_dataloader = test_dataloader = dict(batch_size=4, num_workers=0, persistent_workers=False, dataset=dict(
    cells, data_root='data/cells/bccd', ann_file='test.json', data_prefix=dict(img='test'),
    pipeline=[load, dict(type='Resize', scale=side, keep_ratio=True), pad, pack]))
val_evaluator = test_evaluator = dict(ann_file='data/cells/bccd/test.json', classwise=True)

train_cfg = dict(max_epochs=5, val_interval=5, dynamic_intervals=None)
optim_wrapper = dict(optimizer=dict(lr=1e-3), paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.2))))
param_scheduler = [dict(type='LinearLR', by_epoch=False, end=30, start_factor=0.05),
                   dict(type='CosineAnnealingLR', begin=1, end=5, eta_min=5e-5, convert_to_iter_based=True)]
default_hooks = dict(checkpoint=dict(interval=5))
custom_hooks = [
    dict(type='EMAHook', ema_type='ExpMomentumEMA', momentum=0.02, gamma=50, update_buffers=True, priority=49),
    dict(type='PipelineSwitchHook', switch_epoch=4, switch_pipeline=[
        load, boxes, dict(type='RandomResize', scale=side, ratio_range=(0.8, 1.2), keep_ratio=True), *ending])]
randomness = dict(seed=0)
