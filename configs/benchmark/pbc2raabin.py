_base_ = '../_base_/benchmark_det.py'

metainfo = dict(classes=('white cell', 'red cell', 'platelet'))
model = dict(roi_head=dict(bbox_head=dict(num_classes=3)))
train_dataloader = dict(dataset=dict(metainfo=metainfo, data_root='data/cells/pbc'))
val_dataloader = dict(dataset=dict(metainfo=metainfo, data_root='data/cells/raabin'))
val_evaluator = dict(ann_file='data/cells/raabin/test.json')
