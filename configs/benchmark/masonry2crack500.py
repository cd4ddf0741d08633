_base_ = './crack5002masonry.py'

train_dataloader = dict(dataset=dict(data_root='data/cracks/masonry/train'))
val_dataloader = dict(dataset=dict(data_root='data/cracks/crack500/test'))
