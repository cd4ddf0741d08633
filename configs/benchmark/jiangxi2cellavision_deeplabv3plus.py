# The model zoo's DeepLabV3+ on ResNet-18, at an output stride of 16, with a cross-entropy and Dice head.
_base_ = 'mmseg::deeplabv3plus/deeplabv3plus_r18b-d8_4xb2-80k_cityscapes-512x1024.py'
custom_imports = dict(imports=['mmda_plugins.seg'])  # for the hf:// weights

model = dict(
    pretrained='hf://timm/resnet18.tv_in1k', data_preprocessor=dict(size=(96, 96)),
    backbone=dict(strides=(1, 2, 2, 1), dilations=(1, 1, 1, 2)),
    decode_head=dict(num_classes=3),
    auxiliary_head=dict(num_classes=3))
_base_.model.decode_head.loss_decode = [dict(type='CrossEntropyLoss'), dict(type='DiceLoss')]

load, labels, pack = dict(type='LoadImageFromFile'), dict(type='LoadAnnotations'), dict(type='PackSegInputs')
cells = dict(_delete_=True, type='BaseSegDataset', metainfo=dict(classes=('background', 'cytoplasm', 'nucleus')),
             data_prefix=dict(img_path='images', seg_map_path='labels'))
train_dataloader = dict(batch_size=4, num_workers=0, persistent_workers=False, dataset=dict(
    cells, data_root='data/wbc/jiangxi/train', pipeline=[
        load, labels, dict(type='RandomResize', scale=(128, 128), ratio_range=(0.8, 1.25), keep_ratio=True),
        dict(type='RandomCrop', crop_size=(96, 96)), dict(type='RandomFlip', prob=0.5), pack]))
val_dataloader = test_dataloader = dict(num_workers=0, persistent_workers=False, dataset=dict(
    cells, data_root='data/wbc/cellavision/test',
    pipeline=[load, dict(type='Resize', scale=(128, 128), keep_ratio=True), labels, pack]))

train_cfg = dict(max_iters=300, val_interval=300)
param_scheduler = [dict(type='PolyLR', by_epoch=False, power=0.9, eta_min=1e-4, end=300)]
default_hooks = dict(checkpoint=dict(interval=300))
randomness = dict(seed=0)
