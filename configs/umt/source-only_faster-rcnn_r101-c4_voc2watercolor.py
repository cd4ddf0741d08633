_base_ = ['../_base_/schedules/umt_80k.py', '../_base_/models/faster-rcnn_r101-c4.py']

metainfo = dict(classes=('bicycle', 'bird', 'car', 'cat', 'dog', 'person'))
others = ['aeroplane', 'boat', 'bottle', 'bus', 'chair', 'cow', 'diningtable', 'horse', 'motorbike', 'pottedplant',
          'sheep', 'sofa', 'train', 'tvmonitor']
model = dict(roi_head=dict(bbox_head=dict(num_classes=6)))

voc = dict(
    type='NamedVOCDataset', metainfo=metainfo, ignore_classes=others, ann_file='ImageSets/Main/trainval.txt',
    train_on_difficult=True, filter_cfg=dict(filter_empty_gt=True), pipeline=_base_.train_pipeline)
train_dataloader = dict(dataset=dict(type='ConcatDataset', datasets=[
    dict(voc, data_root='data/VOCdevkit/VOC2007'), dict(voc, data_root='data/VOCdevkit/VOC2012')]))
val_dataloader = test_dataloader = dict(dataset=dict(
    voc, data_root='data/watercolor', ann_file='ImageSets/Main/test.txt', test_mode=True,
    pipeline=_base_.test_pipeline))

labelled_target = dict(voc, data_root='data/watercolor', ann_file='ImageSets/Main/train.txt')  # for the oracle alone
target = dict(
    type='ImageFolder', root='data/watercolor/JPEGImages', listed_in='data/watercolor/ImageSets/Main/train.txt',
    pipeline=[_base_.load, dict(type='DetViews', shared=[_base_.resize, _base_.flip])])
