# Round 3: on round 2's pseudo-labels.
_base_ = './transda_fpn_r18_day2dusk_stage1.py'

load_from = 'work_dirs/transda_fpn_r18_day2dusk_stage2/iter_300.pth'
randomness = dict(seed=3)
train_dataloader = dict(dataset=dict(target=dict(labels='work_dirs/{{fileBasenameNoExtension}}/pseudo_labels')))
