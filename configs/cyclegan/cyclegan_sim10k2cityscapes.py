_base_ = '../_base_/cyclegan.py'

train_dataloader = dict(dataset=dict(
    source=dict(root='data/sim10k/VOC2012/JPEGImages'),
    target=dict(root='data/cityscapes/leftImg8bit/train')))
