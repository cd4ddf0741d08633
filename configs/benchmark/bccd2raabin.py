_base_ = './pbc2raabin.py'

train_dataloader = dict(dataset=dict(data_root='data/cells/bccd'))
val_dataloader = dict(dataset=dict(data_root='data/cells/raabin'))
val_evaluator = dict(ann_file='data/cells/raabin/test.json')
