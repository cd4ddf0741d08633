"""Running a stock detector in steps, so that streams can share a backbone pass and samples need no deep copies."""

from collections.abc import Mapping
from typing import Any

import torch
from mmdet.models.detectors import SingleStageDetector, TwoStageDetector
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ..engine.model import replaced

Features = tuple[Tensor, ...]


def is_two_stage(detector: Any) -> bool:
    """Whether the detector computes its loss as `TwoStageDetector` does, with an RPN."""
    return type(detector).loss is TwoStageDetector.loss and detector.with_rpn


def _takes_features(detector: Any) -> bool:
    return is_two_stage(detector) or type(detector).loss is SingleStageDetector.loss


def _has_batch_statistics(detector: Any) -> bool:
    parts = [detector.backbone, detector.neck] if detector.with_neck else [detector.backbone]
    return any(
        isinstance(module, nn.modules.batchnorm._BatchNorm) and module.training
        for part in parts
        for module in part.modules()
    )


def stream_features(detector: Any, inputs: Mapping[str, Tensor]) -> dict[str, Features | None]:
    """Each stream's features, or None if the detector has a `loss` of its own that starts from images.

    Streams of one size share a pass, unless BatchNorm would then mix their statistics.
    """
    if not _takes_features(detector):
        return dict.fromkeys(inputs)
    apart = _has_batch_statistics(detector)
    groups: dict[object, list[str]] = {}
    for stream, images in inputs.items():
        groups.setdefault(stream if apart else images.shape[2:], []).append(stream)
    features: dict[str, Features | None] = {}
    for streams in groups.values():
        if len(streams) == 1:
            features[streams[0]] = detector.extract_feat(inputs[streams[0]])
            continue
        sizes = [len(inputs[stream]) for stream in streams]
        levels = detector.extract_feat(torch.cat([inputs[stream] for stream in streams]))
        features.update(zip(streams, zip(*(level.split(sizes) for level in levels), strict=True), strict=True))
    return features


def rpn_losses(detector: Any, features: Features, samples: list) -> tuple[dict, list]:
    """The RPN's losses and proposals."""
    agnostic = []
    for sample in samples:
        truth = sample.gt_instances
        light = DetDataSample(gt_instances=InstanceData(bboxes=truth.bboxes, labels=torch.zeros_like(truth.labels)))
        for key, value in sample.metainfo_items():
            light.set_field(value, key, field_type='metainfo')
        if 'ignored_instances' in sample:
            light.ignored_instances = sample.ignored_instances
        agnostic.append(light)
    config = detector.train_cfg.get('rpn_proposal', detector.test_cfg.rpn)
    losses, proposals = detector.rpn_head.loss_and_predict(features, agnostic, proposal_cfg=config)
    return {
        f'rpn_{key}' if 'loss' in key and 'rpn' not in key else key: value for key, value in losses.items()
    }, proposals


def detection_losses(
    detector: Any, images: Tensor, features: Features | None, samples: list, masks: bool = True
) -> dict:
    """What `detector.loss` returns; without the mask head's terms if not `masks`."""
    if features is None:
        return detector.loss(images, samples)
    if not is_two_stage(detector):
        return detector.bbox_head.loss(features, samples)
    losses, proposals = rpn_losses(detector, features, samples)
    with replaced(detector.roi_head, **({} if masks or not detector.with_mask else dict(mask_head=None))):
        return {**losses, **detector.roi_head.loss(features, proposals, samples)}
