# TransDA (Chen et al., 2022) in one run: after a burn-in, the momentum network labels each batch as it comes.
task = 'seg'
model = dict(
    terms=[dict(type='SupervisedLoss'), dict(type='SelfTraining'), dict(type='DynamicWeightDiscriminator')],
    labeller=dict(type='TeacherLabeller'), mopl=True, mofa=True)
labelled_augmentation = student_augmentation = [dict(type='StrongColour')]
rare_classes = True
length, burn_in, rate, averaging = 3.0, 0.5, 1.0, 0.1
hooks = [dict(type='HealthGuard', act=False)]
