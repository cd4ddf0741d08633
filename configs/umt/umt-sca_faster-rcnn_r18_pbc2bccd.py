# UMT-SCA: the student also learns from target-like translations of the source.
_base_ = './umt-sc_faster-rcnn_r18_pbc2bccd.py'

train_dataloader = dict(dataset=dict(target_like='work_dirs/translated/pbc2bccd/target_like'))
