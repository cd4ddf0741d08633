# A Faster R-CNN small enough to train on a CPU in minutes.
model = dict(
    type='FasterRCNN',
    data_preprocessor=dict(
        type='DetDataPreprocessor', bgr_to_rgb=True, pad_size_divisor=32,
        mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375]),
    backbone=dict(
        type='ResNet', depth=18, frozen_stages=1, norm_eval=True, out_indices=(1, 2, 3),
        init_cfg=dict(type='Pretrained', checkpoint='hf://timm/resnet18.tv_in1k')),
    neck=dict(type='FPN', num_outs=3, in_channels=[128, 256, 512], out_channels=64),
    rpn_head=dict(
        type='RPNHead', in_channels=64, feat_channels=64,
        anchor_generator=dict(type='AnchorGenerator', strides=[8, 16, 32], scales=[3], ratios=[0.5, 1, 2]),
        loss_bbox=dict(type='L1Loss')),
    roi_head=dict(
        type='StandardRoIHead',
        bbox_roi_extractor=dict(
            type='SingleRoIExtractor', featmap_strides=[8, 16], out_channels=64,
            roi_layer=dict(type='RoIAlign', output_size=7, sampling_ratio=2)),
        bbox_head=dict(
            type='Shared2FCBBoxHead', num_classes=3, in_channels=64, fc_out_channels=256,
            loss_bbox=dict(type='L1Loss'))),
    train_cfg=dict(
        rpn=dict(
            allowed_border=-1, pos_weight=-1,
            assigner=dict(type='MaxIoUAssigner', neg_iou_thr=0.3, min_pos_iou=0.3, pos_iou_thr=0.7),
            sampler=dict(type='RandomSampler', num=256, pos_fraction=0.5, add_gt_as_proposals=False)),
        rpn_proposal=dict(min_bbox_size=0, nms_pre=500, nms=dict(type='nms', iou_threshold=0.7), max_per_img=300),
        rcnn=dict(
            pos_weight=-1,
            assigner=dict(type='MaxIoUAssigner', neg_iou_thr=0.5, pos_iou_thr=0.5, match_low_quality=False),
            sampler=dict(type='RandomSampler', num=128, pos_fraction=0.5))),
    test_cfg=dict(
        rpn=dict(min_bbox_size=0, nms_pre=500, nms=dict(type='nms', iou_threshold=0.7), max_per_img=200),
        rcnn=dict(score_thr=0.05, nms=dict(type='nms', iou_threshold=0.5), max_per_img=100)))
