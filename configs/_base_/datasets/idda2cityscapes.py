# A simulator's streets and Cityscapes at 512x256, with the 16 classes that both have.
# Each split is data/city_masks/<domain>/<split>/{images,labels}/.
metainfo = dict(classes=(
    'road', 'sidewalk', 'building', 'wall', 'fence', 'pole', 'traffic light', 'traffic sign', 'vegetation', 'terrain',
    'sky', 'person', 'rider', 'car', 'motorcycle', 'bicycle'))
load, labels, pack = dict(type='LoadImageFromFile'), dict(type='LoadAnnotations'), dict(type='PackSegInputs')
augmentation = [
    dict(type='RandomResize', scale=(512, 256), ratio_range=(0.75, 1.5), keep_ratio=True),
    dict(type='RandomCrop', crop_size=(192, 384)),
    dict(type='RandomFlip', prob=0.5),
    dict(type='StrongColour', jitter=0.5, hue=0.2, prob=1.0, grey_prob=0.0, blur_prob=0.0)]
train_dataloader = dict(batch_size=6, num_workers=1, dataset=dict(
    type='DomainStreams', rare_classes=True, source=dict(
        type='MaskFolder', metainfo=metainfo, data_root='data/city_masks/idda/train',
        pipeline=[load, labels, *augmentation, pack])))
target = dict(
    type='ImageFolder', root='data/city_masks/cityscapes/train/images',
    pipeline=[load, dict(type='SegViews', shared=augmentation)])
val_dataloader = dict(
    batch_size=1, sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        type='MaskFolder', metainfo=metainfo, data_root='data/city_masks/cityscapes/test',
        pipeline=[load, dict(type='Resize', scale=(512, 256), keep_ratio=True), labels, pack]))
val_evaluator = dict(type='NamedIoUMetric')
test_dataloader = val_dataloader
test_evaluator = val_evaluator
