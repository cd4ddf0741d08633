# UMT-SCA: the student also learns from target-like translations of the source.
_base_ = './umt-sc_faster-rcnn_r101-c4_voc2watercolor.py'

train_dataloader = dict(dataset=dict(target_like='work_dirs/translated/voc2watercolor/target_like'))
