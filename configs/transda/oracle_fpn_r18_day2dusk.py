# Trained on the target's labels: the ceiling that adaptation aims at.
_base_ = './source-only_fpn_r18_day2dusk.py'

train_dataloader = dict(dataset=dict(data_root='data/camvid/dusk/train'))
