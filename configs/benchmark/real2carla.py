_base_ = './carla2real.py'

train_dataloader = dict(dataset=dict(data_root='data/street_cars/real'))
val_dataloader = dict(dataset=dict(data_root='data/street_cars/carla'))
val_evaluator = dict(ann_file='data/street_cars/carla/test.json')
