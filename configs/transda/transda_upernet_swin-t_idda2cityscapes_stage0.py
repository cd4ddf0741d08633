# The warm-up: the source's labels and the adversarial loss, with no pseudo-labels yet.
_base_ = './source-only_upernet_swin-t_idda2cityscapes.py'

model = dict(mopl=True, mofa=True, teacher_stats='target', discriminator=dict(dynamic_weights=True))
train_dataloader = dict(dataset=dict(target=_base_.target))
