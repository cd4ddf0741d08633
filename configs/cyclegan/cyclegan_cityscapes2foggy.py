_base_ = '../_base_/cyclegan.py'

train_dataloader = dict(dataset=dict(
    source=dict(root='data/cityscapes/leftImg8bit/train'),
    target=dict(root='data/cityscapes/leftImg8bit_foggy/train', pattern='*_beta_0.02.png')))
