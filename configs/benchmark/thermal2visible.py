_base_ = './visible2thermal.py'

train_dataloader = dict(dataset=dict(data_root='data/aerial_cars/thermal'))
val_dataloader = dict(dataset=dict(data_root='data/aerial_cars/visible'))
val_evaluator = dict(ann_file='data/aerial_cars/visible/test.json')
