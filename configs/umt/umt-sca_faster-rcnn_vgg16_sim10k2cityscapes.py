# UMT-SCA: the student also learns from target-like translations of the source.
_base_ = './umt-sc_faster-rcnn_vgg16_sim10k2cityscapes.py'

train_dataloader = dict(dataset=dict(target_like='work_dirs/translated/sim10k2cityscapes/target_like'))
