# Crops are cut at 0.5 to 2 times each data set's own size. The momentum network reads the student's jittered crop.
load = dict(type='LoadImageFromFile')
jitter = dict(type='StrongColour', jitter=0.5, hue=0.2, prob=1.0, grey_prob=0.0, blur_prob=0.0)
flip = dict(type='RandomFlip', prob=0.5)
train_dataloader = dict(
    batch_size=2, num_workers=4, sampler=dict(type='InfiniteSampler'),
    dataset=dict(type='GTA5Dataset', data_root='data/gta5', pipeline=[
        load, dict(type='LoadAnnotations'),
        dict(type='RandomResize', scale=(1914, 1052), ratio_range=(0.5, 2.0), keep_ratio=True),
        dict(type='RandomCrop', crop_size=(720, 1280)), flip, jitter, dict(type='PackSegInputs')]))
target = dict(type='ImageFolder', root='data/cityscapes/leftImg8bit/train', pipeline=[load, dict(
    type='SegViews', shared=[
        dict(type='RandomResize', scale=(2048, 1024), ratio_range=(0.5, 2.0), keep_ratio=True),
        dict(type='RandomCrop', crop_size=(512, 1024)), flip, jitter])])
val_dataloader = dict(
    batch_size=1, num_workers=2, sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        type='CityscapesIdsDataset', data_root='data/cityscapes',
        data_prefix=dict(img_path='leftImg8bit/val', seg_map_path='gtFine/val'),
        pipeline=[load, dict(type='Resize', scale=(2048, 1024), keep_ratio=True), dict(type='LoadAnnotations'),
                  dict(type='PackSegInputs')]))
val_evaluator = dict(type='NamedIoUMetric')
test_dataloader = val_dataloader
test_evaluator = val_evaluator
