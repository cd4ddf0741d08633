# Trained on the target's labels: the ceiling that adaptation aims at.
_base_ = './source-only_faster-rcnn_r18_pbc2bccd.py'

train_dataloader = dict(dataset=dict(data_root='data/cells/bccd'))
