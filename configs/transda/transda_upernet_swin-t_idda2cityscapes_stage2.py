# Round 2, on round 1's pseudo-labels.
_base_ = './transda_upernet_swin-t_idda2cityscapes_stage1.py'

load_from = 'work_dirs/transda_upernet_swin-t_idda2cityscapes_stage1/iter_75.pth'
train_cfg = dict(val_begin=1)
custom_hooks = [dict(type='MeanTeacher', momentum=0.98)]
train_dataloader = dict(dataset=dict(target=dict(labels='work_dirs/{{fileBasenameNoExtension}}/pseudo_labels')))
