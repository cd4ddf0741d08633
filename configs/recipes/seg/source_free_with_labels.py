# With --no-source and --target-labels. Few labels hold the model, so its teacher is slow.
_base_ = './default.py'

burn_in, averaging = 0.0, 0.25
