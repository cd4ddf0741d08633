_base_ = ['../_base_/schedules/umt_80k.py', '../_base_/models/faster-rcnn_vgg16.py']

metainfo = dict(classes=('car',))
model = dict(roi_head=dict(bbox_head=dict(num_classes=1)))

train_dataloader = dict(dataset=dict(
    type='NamedVOCDataset', metainfo=metainfo, ignore_classes=['motorbike', 'person'], data_root='data/sim10k/VOC2012',
    filter_cfg=dict(filter_empty_gt=True), pipeline=_base_.train_pipeline))
cityscapes = dict(
    type='CityscapesBoxesDataset', metainfo=metainfo,
    ignore_classes=['person', 'rider', 'truck', 'bus', 'train', 'motorcycle', 'bicycle'], data_root='data/cityscapes',
    filter_cfg=dict(filter_empty_gt=True), pipeline=_base_.train_pipeline)
val_dataloader = test_dataloader = dict(dataset=dict(
    cityscapes, data_prefix=dict(img='leftImg8bit/val', instances='gtFine/val'),
    test_mode=True, pipeline=_base_.test_pipeline))

labelled_target = dict(  # for the oracle alone
    cityscapes, data_prefix=dict(img='leftImg8bit/train', instances='gtFine/train'))
target = dict(type='ImageFolder', root='data/cityscapes/leftImg8bit/train', pipeline=_base_.target_pipeline)
