# UMT-SCA: the student also learns from target-like translations of the source.
_base_ = './umt-sc_faster-rcnn_r18_clear2fog.py'

train_dataloader = dict(dataset=dict(target_like='work_dirs/translated/clear2fog/target_like'))
