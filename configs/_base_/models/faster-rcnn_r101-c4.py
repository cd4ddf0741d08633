# The same detector on Caffe's ResNet-101, whose last stage is the box head.
_base_ = './faster-rcnn_vgg16.py'

resnet = dict(
    depth=101, style='caffe', norm_cfg=dict(type='BN', requires_grad=False), norm_eval=True,
    init_cfg=dict(type='Pretrained', checkpoint='open-mmlab://detectron2/resnet101_caffe'))
model = dict(
    data_preprocessor=dict(bgr_to_rgb=False, mean=[103.53, 116.28, 123.675], std=[1.0, 1.0, 1.0]),
    backbone=dict(
        resnet, _delete_=True, type='ResNet', frozen_stages=0,
        num_stages=3, strides=(1, 2, 2), dilations=(1, 1, 1), out_indices=(2,)),
    rpn_head=dict(in_channels=1024),
    roi_head=dict(
        bbox_roi_extractor=dict(out_channels=1024),
        shared_head=dict(resnet, type='ResLayer', stage=3, stride=2),
        bbox_head=dict(
            _delete_=True, type='BBoxHead', num_classes=20, in_channels=2048, with_avg_pool=True, roi_feat_size=4,
            loss_bbox=dict(type='SmoothL1Loss', beta=1.0))),
    train_cfg=dict(rcnn=dict(sampler=dict(num=128))))
optim_wrapper = dict(optimizer=dict(weight_decay=1e-4), paramwise_cfg=dict(bias_lr_mult=1.0))
