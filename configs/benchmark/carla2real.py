_base_ = '../_base_/benchmark_det.py'

metainfo = dict(classes=('vehicle',))
model = dict(roi_head=dict(bbox_head=dict(num_classes=1)))
train_dataloader = dict(dataset=dict(metainfo=metainfo, data_root='data/street_cars/carla'))
val_dataloader = dict(dataset=dict(metainfo=metainfo, data_root='data/street_cars/real'))
val_evaluator = dict(ann_file='data/street_cars/real/test.json')
