# A burn-in on strongly augmented source images, and then soft distillation on masked target images.
_base_ = './source.py'

model = dict(terms=[dict(type='SupervisedLoss'), dict(type='SoftDistillHead')], labeller=dict(type='TeacherLabeller'))
student_augmentation = [*_base_.labelled_augmentation, dict(type='MaskBlocks', ratio=0.3)]
restyle = None  # as far as the target has colours that the augmented source lacks
hooks = [dict(type='HealthGuard')]
