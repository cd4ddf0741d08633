_base_ = './stained2fluorescent.py'

train_dataloader = dict(dataset=dict(data_root='data/nuclei/fluorescent/train'))
val_dataloader = dict(dataset=dict(data_root='data/nuclei/stained/test'))
