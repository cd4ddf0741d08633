# The original Faster R-CNN: one feature map at stride 16, and fc6 and fc7 as the box head.
vgg16 = 'hf://timm/vgg16.tv_in1k'
model = dict(
    type='FasterRCNN',
    data_preprocessor=dict(
        type='DetDataPreprocessor', bgr_to_rgb=True, mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375]),
    backbone=dict(type='VGG16', frozen_blocks=2, init_cfg=dict(type='Pretrained', checkpoint=vgg16)),
    rpn_head=dict(
        type='RPNHead', in_channels=512, feat_channels=512,
        anchor_generator=dict(type='AnchorGenerator', strides=[16], scales=[8, 16, 32], ratios=[0.5, 1, 2]),
        loss_bbox=dict(type='SmoothL1Loss', beta=1 / 9)),
    roi_head=dict(
        type='StandardRoIHead',
        bbox_roi_extractor=dict(
            type='SingleRoIExtractor', featmap_strides=[16], out_channels=512,
            roi_layer=dict(type='RoIAlign', output_size=7, sampling_ratio=0)),
        bbox_head=dict(
            type='VGG16BBoxHead', pretrained=vgg16, num_classes=8, loss_bbox=dict(type='SmoothL1Loss', beta=1.0))),
    train_cfg=dict(
        rpn=dict(
            allowed_border=0, pos_weight=-1,
            assigner=dict(type='MaxIoUAssigner', neg_iou_thr=0.3, min_pos_iou=0.3, pos_iou_thr=0.7, ignore_iof_thr=0.5),
            sampler=dict(type='RandomSampler', num=256, pos_fraction=0.5, add_gt_as_proposals=False)),
        rpn_proposal=dict(min_bbox_size=0, nms_pre=12000, nms=dict(type='nms', iou_threshold=0.7), max_per_img=2000),
        rcnn=dict(
            pos_weight=-1,
            assigner=dict(
                type='MaxIoUAssigner', neg_iou_thr=0.5, pos_iou_thr=0.5, match_low_quality=False, ignore_iof_thr=0.5),
            sampler=dict(type='RandomSampler', num=256, pos_fraction=0.25))),
    test_cfg=dict(
        rpn=dict(min_bbox_size=0, nms_pre=6000, nms=dict(type='nms', iou_threshold=0.7), max_per_img=300),
        rcnn=dict(score_thr=0.001, nms=dict(type='nms', iou_threshold=0.3), max_per_img=100)))
optim_wrapper = dict(
    type='OptimWrapper', optimizer=dict(type='SGD', lr=0.001, momentum=0.9, weight_decay=5e-4),
    paramwise_cfg=dict(bias_lr_mult=2.0, bias_decay_mult=0.0))
