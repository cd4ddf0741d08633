# One run in place of four stages: the momentum network labels each batch as it comes.
_base_ = './transda_fpn_r18_day2dusk_stage0.py'

model = dict(self_training=dict(online=True))
custom_hooks = [dict(type='MeanTeacher', momentum=0.98, ramp=True, burn_in=200)]
