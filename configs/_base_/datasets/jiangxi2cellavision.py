# White blood cells from two laboratories. Each split is data/wbc/<domain>/<split>/{images,labels}/.
metainfo = dict(classes=('background', 'cytoplasm', 'nucleus'))
train_dataloader = dict(
    batch_size=4, num_workers=0, sampler=dict(type='InfiniteSampler'),
    dataset=dict(
        type='MaskFolder', metainfo=metainfo, data_root='data/wbc/jiangxi/train',
        pipeline=[
            dict(type='LoadImageFromFile'),
            dict(type='LoadAnnotations'),
            dict(type='RandomResize', scale=(128, 128), ratio_range=(0.8, 1.25), keep_ratio=True),
            dict(type='RandomCrop', crop_size=(96, 96)),
            dict(type='RandomFlip', prob=0.5),
            dict(type='PackSegInputs')]))
val_dataloader = dict(
    batch_size=1, num_workers=0, sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        type='MaskFolder', metainfo=metainfo, data_root='data/wbc/cellavision/test',
        pipeline=[dict(type='LoadImageFromFile'), dict(type='Resize', scale=(128, 128), keep_ratio=True),
                  dict(type='LoadAnnotations'), dict(type='PackSegInputs')]))
val_evaluator = dict(type='NamedIoUMetric')
test_dataloader = val_dataloader
test_evaluator = val_evaluator
