_base_ = '../_base_/benchmark_det.py'

metainfo = dict(classes=('car',))
model = dict(rpn_head=dict(anchor_generator=dict(scales=[2, 4])), roi_head=dict(bbox_head=dict(num_classes=1)))
resize = dict(_base_.resize, scale=(512, 160))
train_dataloader = dict(dataset=dict(metainfo=metainfo, data_root='data/fog_cars/clear', pipeline=[
    _base_.load, dict(type='LoadAnnotations'), resize, _base_.flip, _base_.pack]))
val_dataloader = dict(dataset=dict(
    metainfo=metainfo, data_root='data/fog_cars/fog', pipeline=[_base_.load, resize, _base_.pack]))
val_evaluator = dict(ann_file='data/fog_cars/fog/test.json')
