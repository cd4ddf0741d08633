# Round 2: on round 1's pseudo-labels.
_base_ = './transda_upernet_swin-t_idda2cityscapes_stage1.py'

train_dataloader = dict(dataset=dict(target=dict(labels='work_dirs/{{fileBasenameNoExtension}}/pseudo_labels')))
