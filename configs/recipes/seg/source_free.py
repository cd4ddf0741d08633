# With --no-source. Only its own pseudo-labels hold the model, so it takes small steps behind a slow teacher.
_base_ = './default.py'

# There are no labels to fit a second teacher on.
model = dict(terms=[dict(type='SelfTraining', soft=True)], labeller=dict(refiners=[dict(type='Sharpen')]))
student_augmentation = [dict(type='StrongColour')]
burn_in, rate, averaging = 0.0, 0.1, 0.25
hooks = [dict(type='HealthGuard'), dict(type='TargetCalibration', share=0.25)]
