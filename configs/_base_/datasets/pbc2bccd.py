# Blood smears from two laboratories. Each domain is data/cells/<name>/{train,test}/ with COCO {train,test}.json.
metainfo = dict(classes=('white cell', 'red cell', 'platelet'))
resize = dict(type='Resize', scale=(320, 256), keep_ratio=True)
train_dataloader = dict(
    batch_size=2, num_workers=0, sampler=dict(type='InfiniteSampler'),
    dataset=dict(
        type='NamedCocoDataset', metainfo=metainfo,
        data_root='data/cells/pbc', ann_file='train.json', data_prefix=dict(img='train'),
        pipeline=[dict(type='LoadImageFromFile'), dict(type='LoadAnnotations'), resize,
                  dict(type='RandomFlip', prob=0.5), dict(type='PackDetInputs')]))
val_dataloader = dict(
    batch_size=1, num_workers=0, sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        type='NamedCocoDataset', metainfo=metainfo, test_mode=True,
        data_root='data/cells/bccd', ann_file='test.json', data_prefix=dict(img='test'),
        pipeline=[dict(type='LoadImageFromFile'), resize, dict(type='PackDetInputs')]))
val_evaluator = dict(type='NamedCocoMetric', ann_file='data/cells/bccd/test.json', classwise=True)
test_dataloader = val_dataloader
test_evaluator = val_evaluator
