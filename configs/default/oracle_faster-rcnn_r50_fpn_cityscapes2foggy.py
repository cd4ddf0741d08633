# Trained on the target's labels: the ceiling that adaptation aims at.
_base_ = './source-only_faster-rcnn_r50_fpn_cityscapes2foggy.py'

train_dataloader = dict(dataset=dict(fog=_base_.fog, data_prefix=dict(img='leftImg8bit_foggy/train')))
