# The warm-up: the source's labels and the adversarial loss, with no pseudo-labels yet.
# The run is far shorter than the paper's, so the discriminator learns faster and counts for more.
_base_ = './source-only_upernet_swin-t_idda2cityscapes.py'

model = dict(mopl=True, mofa=True, teacher_stats='target',
             discriminator=dict(dynamic_weights=True, adversarial_weight=0.02, optim=dict(lr=3e-4)))
train_dataloader = dict(dataset=dict(target=_base_.target))
train_cfg = dict(max_iters=450, val_begin=1000)  # only the last round is scored
