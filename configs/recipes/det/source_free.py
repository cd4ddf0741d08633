# With --no-source. Only its own pseudo-labels hold the model, so it takes small steps behind a slow teacher.
_base_ = './default.py'

# The edges' errors would grow each time that the teacher caught up.
model = dict(terms=[dict(type='SoftDistillHead', regress=False)])
burn_in, rate, averaging = 0.0, 0.1, 0.25
hooks = [dict(type='HealthGuard'), dict(type='TargetCalibration', share=0.25)]
