_base_ = '../_base_/cyclegan.py'

train_dataloader = dict(dataset=dict(
    source=dict(_delete_=True, type='ConcatDataset', datasets=[
        dict(_base_.folder, root=f'data/VOCdevkit/{year}/JPEGImages',
             listed_in=f'data/VOCdevkit/{year}/ImageSets/Main/trainval.txt') for year in ('VOC2007', 'VOC2012')]),
    target=dict(root='data/clipart/JPEGImages', listed_in='data/clipart/ImageSets/Main/train.txt')))
