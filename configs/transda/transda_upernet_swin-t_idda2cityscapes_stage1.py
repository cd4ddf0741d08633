# Round 1: from the ImageNet weights again, on the warm-up's pseudo-labels.
_base_ = './transda_upernet_swin-t_idda2cityscapes_stage0.py'

model = dict(self_training=dict(online=False))
custom_hooks = [*_base_.custom_hooks, dict(type='SmoothnessHook', interval=20, images=2)]
train_dataloader = dict(dataset=dict(target=dict(
    type='PseudoLabelledFolder', labels='work_dirs/{{fileBasenameNoExtension}}/pseudo_labels')))
