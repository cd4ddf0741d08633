# Unbiased Mean Teacher (Deng et al., CVPR 2021), for a short schedule: λ is 1 rather than 0.01, after a burn-in.
task = 'det'
model = dict(
    terms=[dict(type='SupervisedLoss'), dict(type='CrossDomainDistillHead', loss_weight=1.0)],
    labeller=dict(type='TeacherLabeller'))
confidence_branch = True
translation = dict(method='colour')  # for CycleGAN, --set cyclegan=CHECKPOINT
_jitter = dict(type='StrongColour', hue=0.05, prob=1.0, grey_prob=0.0, blur_prob=0.0)
labelled_augmentation = [_jitter]
student_augmentation = [dict(type='RandomCropOrPad'), _jitter]
length, burn_in, rate, averaging = 2.0, 0.5, 1.0, 0.1
hooks = [dict(type='HealthGuard', act=False)]
