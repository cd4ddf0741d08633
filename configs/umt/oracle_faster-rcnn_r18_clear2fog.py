# Trained on the target's own labels.
_base_ = './source-only_faster-rcnn_r18_clear2fog.py'

train_dataloader = dict(dataset=dict(source=dict(data_root='data/fog_cars/fog')))
