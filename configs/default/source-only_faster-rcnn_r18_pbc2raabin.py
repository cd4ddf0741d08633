_base_ = '../umt/source-only_faster-rcnn_r18_pbc2bccd.py'

val_dataloader = test_dataloader = dict(dataset=dict(data_root='data/cells/raabin'))
val_evaluator = test_evaluator = dict(ann_file='data/cells/raabin/test.json')
