"""UMT-S against mmdet's mean teacher, full UMT against stock passes, and loading against the plain pipeline."""

import copy
import json
from typing import Any

import cv2
import numpy as np
import torch
from mmcv.ops import batched_nms
from mmdet.models.dense_heads import rpn_head
from mmengine.config import ConfigDict
from mmengine.optim import build_optim_wrapper
from mmengine.structures import InstanceData

from mmda_plugins import config_root
from mmda_plugins.adapt.planning import make_plan
from mmda_plugins.adapt.request import make_request
from mmda_plugins.adapt.run_configs import resolved
from mmda_plugins.data.loader import build_loader
from mmda_plugins.data.walk import build_dataset
from scenes import SHAPES

from .setting import Setting, Steps, hooked_step, our_step, scenes

THRESHOLD = 0.8
SLOTS = 16  # that a step of `loading` draws, since what one costs depends on its random draws


def _config(setting: Setting, method: str) -> Any:
    return setting.config(
        f'umt/{method}_faster-rcnn_r18_pbc2bccd.py', f'umt/{method}_faster-rcnn_vgg16_cityscapes2foggy.py'
    )


def _stream(setting: Setting, seed: int, labelled: bool) -> Any:
    """A function that gives the same batch, in fresh samples, at each call."""
    from mmdet.structures import DetDataSample

    count, *size = (1, 600, 1200) if setting.paper else (2, 256, 256)
    made = scenes(count, size[0], size[1], seed)

    def batch() -> dict:
        samples = []
        for _, _, objects in made:
            objects = objects if labelled else []
            samples.append(
                DetDataSample(
                    metainfo=dict(
                        img_shape=tuple(size),
                        ori_shape=tuple(size),
                        scale_factor=(1.0, 1.0),
                        homography_matrix=np.eye(3, dtype=np.float32),
                    ),
                    gt_instances=InstanceData(
                        bboxes=torch.tensor([box for _, box in objects]).view(-1, 4),
                        labels=torch.tensor([label for label, _ in objects], dtype=torch.long),
                    ),
                )
            )
        return dict(inputs=[image for image, _, _ in made], data_samples=samples)

    return batch


@torch.no_grad()
def _confident(model: Any) -> dict:
    """Make the untrained networks sure of some boxes, as trained ones are. Returns their stock weights."""
    for network in (model.student, model.teacher):
        network.roi_head.bbox_head.fc_cls.bias[0] = 5
        if hasattr(network.roi_head, 'confidence'):
            network.roi_head.confidence[-1].bias.fill_(3)
    return {key: value for key, value in model.student.state_dict().items() if 'confidence' not in key}


def mean_teacher(setting: Setting) -> Steps:
    from mmdet.engine.hooks import MeanTeacherHook

    config = _config(setting, 'umt-s')
    source, target = _stream(setting, 0, True), _stream(setting, 1, False)
    ours, detector = setting.build(config.model), config.model.detector
    detector.test_cfg.rcnn.nms.iou_threshold = 0.3  # so that both sides get the same pseudo-boxes
    peer = setting.build(
        dict(
            type='SemiBaseDetector',
            detector=detector,
            semi_test_cfg=ConfigDict(predict_on='teacher'),
            semi_train_cfg=ConfigDict(
                freeze_teacher=True,
                cls_pseudo_thr=THRESHOLD,
                min_pseudo_bbox_wh=(1, 1),
                unsup_weight=config.model.distill.loss_weight,
            ),
            data_preprocessor=dict(type='MultiBranchDataPreprocessor', data_preprocessor=detector.data_preprocessor),
        )
    )
    weights = _confident(ours)
    for network in (peer.student, peer.teacher):
        network.load_state_dict(weights)

    def peer_batch() -> dict:
        branches = dict(sup=source(), unsup_teacher=target(), unsup_student=target())
        return {key: {name: branch[key] for name, branch in branches.items()} for key in ('inputs', 'data_samples')}

    return (
        our_step(ours, config, lambda: dict(source=source(), target=dict(target(), weak=target()))),
        hooked_step(peer, build_optim_wrapper(peer, config.optim_wrapper), MeanTeacherHook(), peer_batch),
    )


def umt(setting: Setting) -> Steps:
    """The peer makes one backward pass and one optimizer step, and averages no teacher."""
    config = _config(setting, 'umt')
    streams = dict(
        source=_stream(setting, 0, True),
        target_like=_stream(setting, 3, True),
        teacher=_stream(setting, 1, False),
        target=_stream(setting, 1, False),
    )
    ours, detector = setting.build(config.model), _config(setting, 'source-only').model
    detector.test_cfg.rcnn.nms.iou_threshold = 0.3
    student = setting.build(detector)
    student.load_state_dict(_confident(ours))
    teacher, wrapper = copy.deepcopy(student).eval(), build_optim_wrapper(student, config.optim_wrapper)

    def peer() -> None:
        with wrapper.optim_context(student):
            batches = {name: student.data_preprocessor(stream(), True) for name, stream in streams.items()}
            with torch.no_grad():
                found = teacher(**batches.pop('teacher'), mode='predict')
            for sample, result in zip(batches['target']['data_samples'], found, strict=True):
                sample.gt_instances = result.pred_instances[result.pred_instances.scores > THRESHOLD]
            total = sum(student.parse_losses(student(**batch, mode='loss'))[0] for batch in batches.values())
        wrapper.update_params(total)

    def batch() -> dict:
        made = {name: stream() for name, stream in streams.items()}
        made['target']['weak'] = made.pop('teacher')
        return made

    return our_step(ours, config, batch), peer


def _write_photos(setting: Setting, name: str, seed: int) -> None:
    """JPEG files of COCO's usual size, or of the benchmark's, with their boxes."""
    height, width = (480, 640) if setting.paper else (256, 320)
    folder, images, boxes = setting.folder / name, [], list[dict]()
    folder.mkdir()
    for index, (image, _, objects) in enumerate(scenes(SLOTS, height, width, seed)):
        grain = np.random.default_rng(index).normal(0, 4, (height, width, 3))  # which takes time to decode
        cv2.imwrite(
            str(folder / f'{index}.jpg'), (image.permute(1, 2, 0).numpy() + grain).clip(0, 255).round().astype(np.uint8)
        )
        images.append(dict(id=index, file_name=f'{index}.jpg', height=height, width=width))
        for label, (left, top, right, bottom) in objects:
            box = [left, top, right - left, bottom - top]
            boxes.append(dict(id=len(boxes), image_id=index, category_id=label, bbox=box, area=box[2] * box[3]))
    categories = [dict(id=label, name=shape) for label, shape in enumerate(SHAPES)]
    folder.with_suffix('.json').write_text(json.dumps(dict(images=images, annotations=boxes, categories=categories)))


def loading(setting: Setting) -> Steps:
    """A slot of the default recipe's batch is a source image and two views of a target image; the peer's, one image."""
    cv2.setNumThreads(0)  # as in a loader's worker
    _write_photos(setting, 'source', 0)
    _write_photos(setting, 'target', 1)
    source = dict(data_root=str(setting.folder), ann_file='source.json', data_prefix=dict(img='source'))
    options: dict[str, Any] = dict(val_cfg=None, val_dataloader=None, val_evaluator=None)
    options.update(test_dataloader=None, test_evaluator=None, train_dataloader=dict(batch_size=SLOTS, dataset=source))
    pipeline = setting.config('demo/detector.py', 'demo/detector.py').train_dataloader.dataset.pipeline
    pipeline[2].scale = (1333, 800) if setting.paper else (320, 256)
    source.update(pipeline=pipeline)
    options.update(test_pipeline=[pipeline[0], pipeline[2], pipeline[-1]])
    request = make_request(config_root() / 'demo/detector.py', setting.folder / 'target', cfg_options=options)
    plan = make_plan(request, setting.folder, stored=dict(model={}))
    batches = iter(build_loader(resolved(plan, setting.folder)['train_dataloader']))
    plain = build_dataset(plan.user_entries['train_dataloader']['dataset'])
    return lambda: next(batches), lambda: [plain[index] for index in range(SLOTS)]


def _nms_in_float32(boxes: torch.Tensor, scores: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    """Under autocast, mmcv's own fails on 10,000 boxes or more, which the peers' RPNs give it at the papers' sizes."""
    return batched_nms(boxes.float(), scores.float(), *args, **kwargs)


rpn_head.batched_nms = _nms_in_float32
