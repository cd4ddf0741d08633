# UMT-SCA: the student also learns from target-like translations of the source.
_base_ = './umt-sc_faster-rcnn_vgg16_cityscapes2foggy.py'

train_dataloader = dict(dataset=dict(target_like='work_dirs/translated/cityscapes2foggy/target_like'))
