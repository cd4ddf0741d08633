# Cars in a 512x160 band of Cityscapes frames, clear and under rendered fog.
# Each domain is data/fog_cars/<name>/{train,test}/ with COCO {train,test}.json.
metainfo = dict(classes=('car',))
load, pack = dict(type='LoadImageFromFile'), dict(type='PackDetInputs')
resize, flip = dict(type='Resize', scale=(512, 160), keep_ratio=True), dict(type='RandomFlip', prob=0.5)
jitter = dict(type='StrongColour', jitter=0.4, hue=0.05, prob=1.0, grey_prob=0.0, blur_prob=0.0)
train_dataloader = dict(batch_size=2, dataset=dict(type='DomainStreams', source=dict(
    type='NamedCocoDataset', metainfo=metainfo, data_root='data/fog_cars/clear', ann_file='train.json',
    data_prefix=dict(img='train'), pipeline=[load, dict(type='LoadAnnotations'), resize, flip, jitter, pack])))
target = dict(type='ImageFolder', root='data/fog_cars/fog/train', pipeline=[
    load, dict(type='DetViews', shared=[resize, flip], student=[jitter])])
val_dataloader = dict(batch_size=1, sampler=dict(type='DefaultSampler', shuffle=False), dataset=dict(
    type='NamedCocoDataset', metainfo=metainfo, test_mode=True, data_root='data/fog_cars/fog', ann_file='test.json',
    data_prefix=dict(img='test'), pipeline=[load, resize, pack]))
val_evaluator = dict(type='NamedCocoMetric', ann_file='data/fog_cars/fog/test.json')
test_dataloader = val_dataloader
test_evaluator = val_evaluator
