"""One config, or two that differ much, of each folder of the two model zoos, and how to shrink it."""

from typing import NamedTuple

from .zoo import shrunk


class Family(NamedTuple):
    toolbox: str
    name: str  # the config's path in the zoo, without `.py`
    thin: int = 8
    changes: dict | None = None
    classes: tuple | None = None
    seed: int = 0  # of the random weights, which must find something and be unsure of some of it

    @property
    def folder(self):
        return self.name.partition('/')[0]

    def entries(self):
        return shrunk(*self[:-1])


def det(*args, **kwargs):
    return Family('mmdet', *args, **kwargs)


def seg(*args, **kwargs):
    return Family('mmseg', *args, **kwargs)


def _hrnet():
    def stage(branches, block='BASIC'):
        widths = (8, 16, 24, 32)[:branches]
        return dict(num_modules=1, num_branches=branches, block=block, num_blocks=(1,) * branches, num_channels=widths)

    return {'backbone.extra': dict(stage1=stage(1, 'BOTTLENECK'), stage2=stage(2), stage3=stage(3), stage4=stage(4))}


def _detr(*stages):
    """Their position codes have a fixed width, so only the backbone and the hidden layers get thinner."""
    hidden = {f'{part}.layer_cfg.ffn_cfg.feedforward_channels': 16 for part in ('encoder', 'decoder')}
    widths = {'backbone.base_channels': 8, 'backbone.stem_channels': 8, 'neck.in_channels': list(stages)}
    return dict(thin=1, changes={**hidden, **widths, 'encoder.num_layers': 1})


def _dynamic_masks(width):
    """As they were, since the box head predicts their weights."""
    return {
        'mask_head.num_layers': 3,
        'mask_head.feat_channels': width,
        'mask_head.mask_feature_head.out_channels': width,
    }


LARGER = {'data_preprocessor.pad_size_divisor': 256}  # so that the coarsest level is more than one cell
HR_WIDTHS = [8, 16, 24, 32]
ONE_SCALE, FOUR_SCALES = _detr(256), _detr(64, 128, 256)
SSD = {  # on a thin ResNet: VGG's widths are fixed
    'backbone': dict(type='ResNet', depth=50, base_channels=8, stem_channels=8, out_indices=(1, 2)),
    'neck.level_paddings': (1, 1, 1, 1),
}
HOURGLASS = {
    'backbone.stage_blocks': [1] * 6,
    'backbone.downsample_times': 2,
    'backbone.feat_channel': 32,
    'test_cfg.corner_topk': 32,
}
HOURGLASS |= {'backbone.num_stacks': 1, 'bbox_head.num_feat_levels': 1, 'test_cfg.distance_threshold': 1e3}
FOUR_LAYERS = {'backbone.out_indices': (0, 1, 2, 3), 'backbone.num_layers': 4}
YOLOX = {'backbone.widen_factor': 0.125, 'neck.in_channels': [32, 64, 128]}
TRACKED_YOLOX = 'yolox_x_8xb4-80e_crowdhuman-mot20train_test-mot20test'

FAMILIES = [
    det('albu_example/mask-rcnn_r50_fpn_albu-1x_coco'),
    det('atss/atss_r50_fpn_1x_coco'),
    det('autoassign/autoassign_r50-caffe_fpn_1x_coco'),
    det(
        'boxinst/boxinst_r50_fpn_ms-90k_coco',
        changes=_dynamic_masks(16),
    ),
    det(f'bytetrack/bytetrack_{TRACKED_YOLOX}', changes={'detector.backbone.widen_factor': 0.125}),
    det('carafe/faster-rcnn_r50_fpn-carafe_1x_coco'),
    det('cascade_rcnn/cascade-mask-rcnn_r50_fpn_1x_coco'),
    det('cascade_rpn/cascade-rpn_faster-rcnn_r50-caffe_fpn_1x_coco'),
    det('centernet/centernet_r18_8xb16-crop512-140e_coco', changes={'test_cfg.topk': 12}),
    det('centernet/centernet-update_r50-caffe_fpn_ms-1x_coco'),
    det('centripetalnet/centripetalnet_hourglass104_16xb6-crop511-210e-mstest_coco', changes=HOURGLASS),
    det('cityscapes/faster-rcnn_r50_fpn_1x_cityscapes'),
    det(
        'condinst/condinst_r50_fpn_ms-poly-90k_coco_instance',
        changes=_dynamic_masks(8),
    ),
    det('conditional_detr/conditional-detr_r50_8xb2-50e_coco', **ONE_SCALE),
    det('convnext/mask-rcnn_convnext-t-p4-w7_fpn_amp-ms-crop-3x_coco'),
    det('cornernet/cornernet_hourglass104_8xb6-210e-mstest_coco', changes=HOURGLASS),
    det('crowddet/crowddet-rcnn_r50_fpn_8xb2-30e_crowdhuman', classes=('disc',), seed=1),
    det('dab_detr/dab-detr_r50_8xb2-50e_coco', **ONE_SCALE),
    det('dcn/faster-rcnn_r50-dconv-c3-c5_fpn_1x_coco'),
    det('dcnv2/faster-rcnn_r50-mdconv-c3-c5_fpn_1x_coco'),
    det('ddod/ddod_r50_fpn_1x_coco', changes={'data_preprocessor.pad_size_divisor': 384}, seed=1),
    det('ddq/ddq-detr-4scale_r50_8xb2-12e_coco', **FOUR_SCALES),
    det('deepfashion/mask-rcnn_r50_fpn_15e_deepfashion'),
    det('deepsort/deepsort_faster-rcnn_r50_fpn_8xb2-4e_mot17train_test-mot17test'),
    det('deformable_detr/deformable-detr_r50_16xb2-50e_coco', **FOUR_SCALES),
    det('detectors/detectors_cascade-rcnn_r50_1x_coco'),
    det('detr/detr_r50_8xb2-150e_coco'),
    det('dino/dino-4scale_r50_8xb2-12e_coco', **FOUR_SCALES),
    det('double_heads/dh-faster-rcnn_r50_fpn_1x_coco'),
    det('dsdl/coco'),
    det('dyhead/atss_r50_fpn_dyhead_1x_coco', changes={'neck.1.num_blocks': 1}),
    det('dynamic_rcnn/dynamic-rcnn_r50_fpn_1x_coco', changes={'train_cfg.rcnn.dynamic_rcnn.iou_topk': 4}),
    det(
        'efficientnet/retinanet_effb3_fpn_8xb4-crop896-1x_coco',
        changes={'backbone.arch': 'b0', 'backbone.out_indices': (1, 2, 3), 'neck.in_channels': [16, 24, 40]}
        | {'bbox_head.anchor_generator.strides': [2, 4, 8, 16, 32]},
    ),
    det('empirical_attention/faster-rcnn_r50-attn1111_fpn_1x_coco'),
    det('fast_rcnn/fast-rcnn_r50_fpn_1x_coco'),
    det('faster_rcnn/faster-rcnn_r50_fpn_1x_coco'),
    det('fcos/fcos_r50-caffe_fpn_gn-head_1x_coco'),
    det('foveabox/fovea_r50_fpn_4xb4-1x_coco'),
    det('fpg/faster-rcnn_r50_fpg_crop640-50e_coco'),
    det('free_anchor/freeanchor_r50_fpn_1x_coco'),
    det('fsaf/fsaf_r50_fpn_1x_coco'),
    det('gcnet/mask-rcnn_r50-gcb-r4-c3-c5_fpn_1x_coco'),
    det('gfl/gfl_r50_fpn_1x_coco'),
    det('ghm/retinanet_r50_fpn_ghm-1x_coco'),
    det('glip/glip_atss_swin-t_a_fpn_dyhead_pretrain_obj365'),
    det('gn/mask-rcnn_r50_fpn_gn-all_2x_coco'),
    det('gn+ws/faster-rcnn_r50_fpn_gn-ws-all_1x_coco'),
    det(
        'grid_rcnn/grid-rcnn_r50_fpn_gn-head_1x_coco',
        changes={'roi_head.grid_head.point_feat_channels': 4},
    ),
    det('groie/faste-rcnn_r50_fpn_groie_1x_coco'),
    det('grounding_dino/grounding_dino_r50_scratch_8xb2_1x_coco', thin=1),
    det('guided_anchoring/ga-faster-rcnn_r50_fpn_1x_coco'),
    det('guided_anchoring/ga-retinanet_r50_fpn_1x_coco'),
    det('hrnet/faster-rcnn_hrnetv2p-w18-1x_coco', changes={**_hrnet(), 'neck.in_channels': HR_WIDTHS}),
    det('htc/htc-without-semantic_r50_fpn_1x_coco'),
    det('htc/htc_r50_fpn_1x_coco'),
    det('instaboost/mask-rcnn_r50_fpn_instaboost-4x_coco'),
    det('lad/lad_r50-paa-r101_fpn_2xb8_coco_1x', changes=LARGER),
    det(
        'ld/ld_r18-gflv1-r101_fpn_1x_coco',
        changes={'teacher_config': dict(model=shrunk('mmdet', 'gfl/gfl_r50_fpn_1x_coco')['model'])},
    ),
    det('legacy_1.x/faster-rcnn_r50_fpn_1x_coco_v1'),
    det('libra_rcnn/libra-faster-rcnn_r50_fpn_1x_coco'),
    det('lvis/mask-rcnn_r50_fpn_sample1e-3_ms-1x_lvis-v1'),
    det('mask2former/mask2former_r50_8xb2-lsj-50e_coco'),
    det('mask2former_vis/mask2former_r50_8xb2-8e_youtubevis2019'),
    det('mask_rcnn/mask-rcnn_r50_fpn_ms-poly-3x_coco'),
    det('maskformer/maskformer_r50_ms-16xb1-75e_coco'),
    det('masktrack_rcnn/masktrack-rcnn_mask-rcnn_r50_fpn_8xb1-12e_youtubevis2019'),
    det('misc/d2_faster-rcnn_r50-caffe_fpn_ms-90k_coco'),
    det('mm_grounding_dino/grounding_dino_swin-t_pretrain_obj365', thin=1),
    det('ms_rcnn/ms-rcnn_r50_fpn_1x_coco'),
    det('nas_fcos/nas-fcos_r50-caffe_fpn_nashead-gn-head_4xb4-1x_coco'),
    det(
        'nas_fpn/retinanet_r50_nasfpn_crop640-50e_coco',
        changes={'neck.stack_times': 1} | {'data_preprocessor.batch_augments.0.size': (128, 128)},
    ),
    det('objects365/retinanet_r50_fpn_1x_objects365v1'),
    det(
        'ocsort/ocsort_yolox_x_8xb4-amp-80e_crowdhuman-mot20train_test-mot20test',
        changes={'detector.backbone.widen_factor': 0.125},
    ),
    det('openimages/retinanet_r50_fpn_32xb2-1x_openimages'),
    det('paa/paa_r50_fpn_1x_coco'),
    det('pafpn/faster-rcnn_r50_pafpn_1x_coco'),
    det('panoptic_fpn/panoptic-fpn_r50_fpn_1x_coco'),
    det('pascal_voc/retinanet_r50_fpn_1x_voc0712'),
    det('pisa/faster-rcnn_r50_fpn_pisa_1x_coco'),
    det('point_rend/point-rend_r50-caffe_fpn_ms-1x_coco'),
    det(
        'pvt/retinanet_pvtv2-b0_fpn_1x_coco',
        changes={'backbone.num_layers': [1] * 4, 'backbone.embed_dims': 8, 'neck.in_channels': [8, 16, 40, 64]}
        | {'backbone.drop_path_rate': 0},  # its draws differ when the streams share a pass
    ),
    det('qdtrack/qdtrack_faster-rcnn_r50_fpn_8xb2-4e_mot17halftrain_test-mot17halfval'),
    det('queryinst/queryinst_r50_fpn_1x_coco'),
    det(
        'regnet/faster-rcnn_regnetx-400MF_fpn_ms-3x_coco',
        changes={'backbone.arch': dict(w0=8, wa=16.0, wm=2.0, group_w=8, depth=4, bot_mul=1.0)}
        | {'neck.in_channels': [8, 32, 64], 'backbone.out_indices': (0, 1, 2)}
        | {'backbone.strides': (2, 2, 2), 'backbone.dilations': (1, 1, 1)},
    ),
    det('reid/reid_r50_8xb32-6e_mot15train80_test-mot15val20'),
    det('reppoints/reppoints-moment_r50_fpn_1x_coco'),
    det('res2net/faster-rcnn_res2net-101_fpn_2x_coco'),
    det('resnest/faster-rcnn_s50_fpn_syncbn-backbone+head_ms-range-1x_coco'),
    det('resnet_strikes_back/retinanet_r50-rsb-pre_fpn_1x_coco'),
    det('retinanet/retinanet_r50_fpn_1x_coco'),
    det('rpn/rpn_r50_fpn_1x_coco'),
    det('rtmdet/rtmdet_tiny_8xb32-300e_coco', thin=3, changes={'backbone.widen_factor': 0.125}),
    det('rtmdet/rtmdet-ins_tiny_8xb32-300e_coco', thin=3, changes={'backbone.widen_factor': 0.125}),
    det('sabl/sabl-faster-rcnn_r50_fpn_1x_coco'),
    det('sabl/sabl-retinanet_r50_fpn_1x_coco'),
    det('scnet/scnet_r50_fpn_1x_coco'),
    det('scratch/faster-rcnn_r50-scratch_fpn_gn-all_6x_coco'),
    det('seesaw_loss/mask-rcnn_r50_fpn_seesaw-loss_random-ms-2x_lvis-v1'),
    det('selfsup_pretrain/mask-rcnn_r50-swav-pre_fpn_1x_coco'),
    det('simple_copy_paste/mask-rcnn_r50_fpn_rpn-2conv_4conv1fc_syncbn-all_32xb2-ssj-scp-90k_coco', seed=1),
    det('soft_teacher/soft-teacher_faster-rcnn_r50-caffe_fpn_180k_semi-0.1-coco'),
    det('solo/solo_r50_fpn_1x_coco', changes={'mask_head.num_grids': [6, 5, 4, 3, 2]}),
    det('solov2/solov2_r50_fpn_1x_coco', changes={'mask_head.num_grids': [6, 5, 4, 3, 2]}),
    det('sort/sort_faster-rcnn_r50_fpn_8xb2-4e_mot17halftrain_test-mot17halfval'),
    det('sparse_rcnn/sparse-rcnn_r50_fpn_1x_coco'),
    det('ssd/ssd300_coco', changes=SSD),
    det('strong_baselines/mask-rcnn_r50_fpn_rpn-2conv_4conv1fc_syncbn-all_amp-lsj-100e_coco'),
    det(f'strongsort/strongsort_{TRACKED_YOLOX}', changes={'detector.backbone.widen_factor': 0.125}),
    det('swin/retinanet_swin-t-p4-w7_fpn_1x_coco'),
    det('timm_example/retinanet_timm-tv-resnet50_fpn_1x_coco'),
    det('tood/tood_r50_fpn_1x_coco'),
    det(
        'tridentnet/tridentnet_r50-caffe_1x_coco',
        changes={'roi_head.shared_head': None, 'roi_head.bbox_head.in_channels': 128}
        | {'roi_head.bbox_roi_extractor.roi_layer.output_size': 7},
    ),
    det('v3det/faster_rcnn_r50_fpn_8x4_sample1e-3_mstrain_v3det_2x'),
    det('vfnet/vfnet_r50_fpn_1x_coco'),
    det('wider_face/retinanet_r50_fpn_1x_widerface'),
    det(
        'yolact/yolact_r50_1xb8-55e_coco',
        changes={'mask_head.proto_channels': (8, 8, 8, None, 8, 32), 'test_cfg.top_k': 12}
        | LARGER
        | {'bbox_head.anchor_generator.strides': [8, 16, 32, 64, 128]},
    ),
    det(
        'yolo/yolov3_d53_8xb8-320-273e_coco',  # on a thin ResNet: Darknet's widths are fixed
        changes={'backbone': dict(type='ResNet', depth=18, base_channels=16, stem_channels=16, out_indices=(1, 2, 3))},
    ),
    det('yolof/yolof_r50-c5_8xb8-1x_coco'),
    det('yolox/yolox_tiny_8xb8-300e_coco', thin=3, changes=YOLOX),
    seg('ann/ann_r50-d8_4xb4-80k_ade20k-512x512'),
    seg('apcnet/apcnet_r50-d8_4xb4-80k_ade20k-512x512'),
    seg('beit/beit-base_upernet_8xb2-160k_ade20k-640x640', thin=32, changes=FOUR_LAYERS | {'auxiliary_head': None}),
    seg('bisenetv1/bisenetv1_r18-d32_4xb4-160k_cityscapes-1024x1024'),
    seg('bisenetv2/bisenetv2_fcn_4xb4-160k_cityscapes-1024x1024', thin=4),
    seg('ccnet/ccnet_r50-d8_4xb4-80k_ade20k-512x512'),
    seg('cgnet/cgnet_fcn_4xb4-60k_cityscapes-680x680', thin=4, changes={'backbone.num_blocks': (2, 2)}),
    seg('convnext/convnext-tiny_upernet_8xb2-amp-160k_ade20k-512x512'),
    seg('danet/danet_r50-d8_4xb4-80k_ade20k-512x512'),
    seg('ddrnet/ddrnet_23-slim_in1k-pre_2xb6-120k_cityscapes-1024x1024', thin=4),
    seg('deeplabv3/deeplabv3_r50-d8_4xb2-40k_cityscapes-769x769'),
    seg('deeplabv3plus/deeplabv3plus_r18-d8_4xb2-80k_cityscapes-512x1024'),
    seg('dmnet/dmnet_r50-d8_4xb4-80k_ade20k-512x512'),
    seg('dnlnet/dnl_r50-d8_4xb4-80k_ade20k-512x512'),
    seg('dpt/dpt_vit-b16_8xb2-160k_ade20k-512x512', thin=16, changes=FOUR_LAYERS),
    seg('dsdl/voc'),
    seg('emanet/emanet_r50-d8_4xb2-80k_cityscapes-512x1024'),
    seg('encnet/encnet_r50-d8_4xb4-80k_ade20k-512x512'),
    seg(
        'erfnet/erfnet_fcn_4xb4-160k_cityscapes-512x1024',
        thin=4,
        changes={'backbone.enc_stage_non_bottlenecks': (1, 4), 'backbone.dec_stages_non_bottleneck': (1, 1)}
        | {'backbone.dropout_ratio': 0},
    ),
    seg('fastfcn/fastfcn_r50-d32_jpu_psp_4xb4-80k_ade20k-512x512'),
    seg('fastscnn/fast_scnn_8xb4-160k_cityscapes-512x1024', thin=4),
    seg('fcn/fcn_r50-d8_4xb4-80k_ade20k-512x512'),
    seg('gcnet/gcnet_r50-d8_4xb4-80k_ade20k-512x512'),
    seg(
        'hrnet/fcn_hr18_4xb4-80k_ade20k-512x512',
        changes={**_hrnet(), 'decode_head.in_channels': HR_WIDTHS, 'decode_head.channels': 16},
    ),
    seg('icnet/icnet_r18-d8_4xb2-80k_cityscapes-832x832'),
    seg('isanet/isanet_r50-d8_4xb4-80k_ade20k-512x512'),
    seg('knet/knet-s3_r50-d8_fcn_8xb2-adamw-80k_ade20k-512x512'),
    seg('mae/mae-base_upernet_8xb2-amp-160k_ade20k-512x512', thin=32, changes=FOUR_LAYERS),
    seg('mask2former/mask2former_r50_8xb2-160k_ade20k-512x512'),
    seg('maskformer/maskformer_r50-d32_8xb2-160k_ade20k-512x512', seed=1),
    seg('mobilenet_v2/mobilenet-v2-d8_fcn_4xb4-160k_ade20k-512x512', thin=4, changes={'backbone.widen_factor': 0.25}),
    seg(
        'mobilenet_v3/mobilenet-v3-d8-s_lraspp_4xb4-320k_cityscapes-512x1024',
        thin=1,
        changes={'data_preprocessor.size': (392, 392), 'data_preprocessor.test_cfg': dict(size=(392, 392))},
    ),
    seg('nonlocal_net/nonlocal_r50-d8_4xb4-80k_ade20k-512x512'),
    seg('ocrnet/ocrnet_r101-d8_4xb2-40k_cityscapes-512x1024'),
    seg(
        'pidnet/pidnet-s_2xb6-120k_1024x1024-cityscapes',
        thin=4,
        changes={'data_preprocessor.size': (192, 192), 'decode_head.loss_decode.0.class_weight': None},
        seed=1,
    ),
    seg('point_rend/pointrend_r50_4xb4-160k_ade20k-512x512'),
    seg('poolformer/fpn_poolformer_s12_8xb4-40k_ade20k-512x512'),
    seg('psanet/psanet_r50-d8_4xb4-80k_ade20k-512x512', changes={'decode_head.mask_size': (7, 7)}),
    seg('pspnet/pspnet_r50-d8_4xb4-80k_ade20k-512x512'),
    seg('resnest/resnest_s101-d8_fcn_4xb4-160k_ade20k-512x512'),
    seg('san/san-vit-b16_coco-stuff164k-640x640', thin=4, changes={'image_encoder.out_indices': (0, 1)}),
    seg('segformer/segformer_mit-b0_8xb2-160k_ade20k-512x512', thin=4, changes={'backbone.num_layers': [1] * 4}),
    seg('segmenter/segmenter_vit-t_mask_8xb1-160k_ade20k-512x512'),
    seg('segnext/segnext_mscan-t_1xb16-adamw-160k_ade20k-512x512', thin=4),
    seg('sem_fpn/fpn_r50_4xb4-160k_ade20k-512x512'),
    seg('setr/setr_vit-l_pup_8xb2-160k_ade20k-512x512', thin=32, changes=FOUR_LAYERS),
    seg('stdc/stdc1_4xb12-80k_cityscapes-512x1024', changes={'backbone.backbone_cfg.num_convs': 2}),
    seg('swin/swin-tiny-patch4-window7-in1k-pre_upernet_8xb2-160k_ade20k-512x512', thin=16),
    seg('twins/twins_svt-s_fpn_fpnhead_8xb4-80k_ade20k-512x512'),
    seg('unet/unet-s5-d16_fcn_4xb4-ce-1.0-dice-3.0-40k_drive-64x64', thin=8),
    seg('upernet/upernet_r50_4xb4-80k_ade20k-512x512', seed=1),
    seg('vit/vit_vit-b16_mln_upernet_8xb2-80k_ade20k-512x512', thin=32, changes=FOUR_LAYERS),
    seg('vpd/vpd_sd_4xb8-25k_nyu-480x480'),
]
