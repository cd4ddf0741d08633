# Full TransDA on Swin-T in one run: MoPL, MoFA and the dynamic weights, with online pseudo-labels.
_base_ = './transda_fpn_swin-t_day2dusk_stage0.py'

model = dict(self_training=dict(online=True))
custom_hooks = [dict(type='MeanTeacher', momentum=0.98, ramp=True, burn_in=100),
                dict(type='SmoothnessHook', interval=25, images=2)]
