# Round 1, on the warm-up's pseudo-labels. A round this short cannot start again from the ImageNet weights, as the
# paper's do, so it goes on from the stage before, and its pseudo-labels count less.
_base_ = './transda_fpn_r18_day2dusk_stage0.py'

load_from = 'work_dirs/transda_fpn_r18_day2dusk_stage0/iter_500.pth'
model = dict(self_training=dict(online=False, loss_weight=0.2))
train_dataloader = dict(dataset=dict(target=dict(
    type='PseudoLabelledFolder', labels='work_dirs/{{fileBasenameNoExtension}}/pseudo_labels')))
train_cfg = dict(max_iters=300)
param_scheduler = [dict(type='LinearLR', by_epoch=False, end=30, start_factor=0.05),
                   dict(type='PolyLR', by_epoch=False, begin=30, end=300)]
randomness = dict(seed=1)  # other batches than the stage before saw
