# Trained on the target's labels: the ceiling that adaptation aims at.
_base_ = './source-only_faster-rcnn_r101-c4_voc2clipart.py'

train_dataloader = dict(dataset=dict(_base_.labelled_target, _delete_=True))
