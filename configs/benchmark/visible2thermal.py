_base_ = '../_base_/benchmark_det.py'

metainfo = dict(classes=('vehicle',))
model = dict(roi_head=dict(bbox_head=dict(num_classes=1)))
train_dataloader = dict(dataset=dict(metainfo=metainfo, data_root='data/aerial_cars/visible'))
val_dataloader = dict(dataset=dict(metainfo=metainfo, data_root='data/aerial_cars/thermal'))
val_evaluator = dict(ann_file='data/aerial_cars/thermal/test.json')
_base_.train_dataloader.dataset.pipeline[2].scale = _base_.val_dataloader.dataset.pipeline[1].scale = (256, 256)
