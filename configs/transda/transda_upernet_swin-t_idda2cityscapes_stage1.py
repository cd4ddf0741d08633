# Round 1, on the warm-up's pseudo-labels. It is too short to start from the ImageNet weights again.
_base_ = './transda_upernet_swin-t_idda2cityscapes_stage0.py'

load_from = 'work_dirs/transda_upernet_swin-t_idda2cityscapes_stage0/iter_450.pth'
model = dict(self_training=dict(online=False))
custom_hooks = [dict(type='MeanTeacher', momentum=0.98), dict(type='SmoothnessHook', interval=10, images=1)]
train_dataloader = dict(dataset=dict(target=dict(
    type='PseudoLabelledFolder', labels='work_dirs/{{fileBasenameNoExtension}}/pseudo_labels')))
train_cfg = dict(max_iters=75)
