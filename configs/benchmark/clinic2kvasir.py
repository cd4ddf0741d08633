_base_ = './kvasir2clinic.py'

train_dataloader = dict(dataset=dict(data_root='data/polyps/clinic/train'))
val_dataloader = dict(dataset=dict(data_root='data/polyps/kvasir/test'))
