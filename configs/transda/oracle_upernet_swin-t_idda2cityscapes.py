# Trained on the target's own labels.
_base_ = './source-only_upernet_swin-t_idda2cityscapes.py'

train_dataloader = dict(dataset=dict(source=dict(data_root='data/city_masks/cityscapes/train')))
