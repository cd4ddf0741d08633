# With --target-labels. Pseudo-boxes must not be coarser than the true boxes beside them.
_base_ = './default.py'

model = dict(labeller=dict(voting=True))
