_base_ = ['../_base_/schedules/umt_80k.py', '../_base_/models/faster-rcnn_vgg16.py']

cityscapes = dict(
    type='CityscapesBoxesDataset', data_root='data/cityscapes',
    filter_cfg=dict(filter_empty_gt=True), pipeline=_base_.train_pipeline)
train_dataloader = dict(dataset=dict(cityscapes, data_prefix=dict(img='leftImg8bit/train', instances='gtFine/train')))
val_dataloader = test_dataloader = dict(dataset=dict(
    cityscapes, fog=[0.02], data_prefix=dict(img='leftImg8bit_foggy/val', instances='gtFine/val'),
    test_mode=True, pipeline=_base_.test_pipeline))

labelled_target = dict(  # for the oracle alone
    cityscapes, fog=[0.02], data_prefix=dict(img='leftImg8bit_foggy/train', instances='gtFine/train'))
target = dict(
    type='ImageFolder', root='data/cityscapes/leftImg8bit_foggy/train', pattern='*_beta_0.02.png',
    pipeline=_base_.target_pipeline)
