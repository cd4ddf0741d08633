_base_ = ['../_base_/schedules/umt_80k.py', '../_base_/models/faster-rcnn_r101-c4.py']

voc = dict(
    type='NamedVOCDataset', ann_file='ImageSets/Main/trainval.txt',
    train_on_difficult=True, filter_cfg=dict(filter_empty_gt=True), pipeline=_base_.train_pipeline)
train_dataloader = dict(dataset=dict(type='ConcatDataset', datasets=[
    dict(voc, data_root='data/VOCdevkit/VOC2007'), dict(voc, data_root='data/VOCdevkit/VOC2012')]))
val_dataloader = test_dataloader = dict(dataset=dict(
    voc, data_root='data/clipart', ann_file='ImageSets/Main/test.txt', test_mode=True, pipeline=_base_.test_pipeline))

labelled_target = dict(voc, data_root='data/clipart', ann_file='ImageSets/Main/train.txt')  # for the oracle alone
target = dict(
    type='ImageFolder', root='data/clipart/JPEGImages', listed_in='data/clipart/ImageSets/Main/train.txt',
    pipeline=_base_.target_pipeline)
