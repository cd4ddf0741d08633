# Trained on the target's labels: the ceiling that adaptation aims at.
_base_ = './source-only_faster-rcnn_vgg16_cityscapes2foggy.py'

train_dataloader = dict(dataset=dict(_base_.labelled_target, _delete_=True))
