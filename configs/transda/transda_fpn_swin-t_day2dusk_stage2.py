# Round 2: on round 1's pseudo-labels.
_base_ = './transda_fpn_swin-t_day2dusk_stage1.py'

train_dataloader = dict(dataset=dict(target=dict(labels='work_dirs/{{fileBasenameNoExtension}}/pseudo_labels')))
