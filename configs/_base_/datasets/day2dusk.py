# CamVid by day and at dusk. Each split is data/camvid/<domain>/<split>/{images,labels}/.
metainfo = dict(classes=(
    'sky', 'building', 'pole', 'road', 'pavement', 'tree', 'sign', 'fence', 'car', 'pedestrian', 'bicyclist'))
train_dataloader = dict(
    batch_size=4, num_workers=0, sampler=dict(type='InfiniteSampler'),
    dataset=dict(
        type='MaskFolder', metainfo=metainfo, data_root='data/camvid/day/train',
        pipeline=[
            dict(type='LoadImageFromFile'),
            dict(type='LoadAnnotations'),
            dict(type='RandomResize', scale=(320, 240), ratio_range=(0.8, 1.25), keep_ratio=True),
            dict(type='RandomCrop', crop_size=(192, 192)),
            dict(type='RandomFlip', prob=0.5),
            dict(type='PackSegInputs')]))
val_dataloader = dict(
    batch_size=1, num_workers=0, sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        type='MaskFolder', metainfo=metainfo, data_root='data/camvid/dusk/test',
        pipeline=[dict(type='LoadImageFromFile'), dict(type='Resize', scale=(320, 240), keep_ratio=True),
                  dict(type='LoadAnnotations'), dict(type='PackSegInputs')]))
val_evaluator = dict(type='NamedIoUMetric')
test_dataloader = val_dataloader
test_evaluator = val_evaluator
