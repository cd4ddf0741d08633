"""What a built detector predicts, and what its loss needs."""

from typing import Any

from mmcv.ops import MaskedConv2d
from mmdet.models import BaseDetector
from mmdet.models.detectors import RPN
from mmdet.models.roi_heads import StandardRoIHead
from torch import nn

from ..errors import InputError
from .confidence import ConfidenceBranchRoIHead


def class_head(detector: BaseDetector) -> Any:
    """The head that gives the final class scores, or None."""
    owner = getattr(detector, 'roi_head', detector)
    heads = (getattr(owner, name, None) for name in ('bbox_head', 'mask_head', 'panoptic_head'))
    head = next((head for head in heads if head is not None), None)
    return head[-1] if isinstance(head, nn.ModuleList) else head


def needs_masks(detector: BaseDetector) -> bool:
    """Whether every object that it trains on needs a mask. A RoI head's mask branch can sit a batch out."""
    masks = hasattr(detector, 'mask_head') or any(hasattr(part, 'loss_mask') for part in detector.modules())
    return masks and not hasattr(detector, 'roi_head')


def predicts_singly(detector: BaseDetector) -> bool:
    """Whether it takes one image at a time when it predicts, as Guided Anchoring's masked convolutions do."""
    return any(isinstance(part, MaskedConv2d) for part in detector.modules())


def fewest_boxes(detector: BaseDetector) -> int:
    """That an image must have, ignored ones included. CrowdDet matches each proposal with several."""
    return getattr(getattr(getattr(detector, 'roi_head', None), 'bbox_assigner', None), 'num_instance', 0)


def scores_by_softmax(detector: BaseDetector) -> bool:
    """Whether classes compete with a background. Sigmoid heads give far lower scores for the same certainty."""
    head = class_head(detector)
    return not getattr(getattr(head, 'loss_cls', None), 'use_sigmoid', getattr(head, 'use_sigmoid_cls', True))


def has_plain_roi_head(detector: BaseDetector) -> bool:
    """Whether it classifies RoIs as Faster R-CNN does: in one stage, by a softmax over the classes and a background."""
    head = getattr(detector, 'roi_head', None)
    if type(head) not in (StandardRoIHead, ConfidenceBranchRoIHead):
        return False
    return scores_by_softmax(detector) and not detector.roi_head.bbox_head.custom_cls_channels


def box_classes(detector: BaseDetector) -> int:
    """How many classes the detector finds. Raises the reason if pseudo-labels cannot teach it."""
    head, roi_head = class_head(detector), getattr(detector, 'roi_head', None)
    stuff = getattr(head, 'num_stuff_classes', 0) or hasattr(detector, 'semantic_head')
    for refused, reason in (
        (hasattr(detector, 'language_model'), 'it needs a text prompt for each image'),
        (hasattr(detector, 'tracker') or hasattr(detector, 'track_head'), 'it tracks objects through videos'),
        (hasattr(detector, 'student'), 'it has a teacher of its own. Adapt the detector inside it'),
        (head is None or isinstance(detector, RPN), 'it has no head that predicts classes'),
        (roi_head is not None and not getattr(detector, 'with_rpn', True), 'it needs stored proposals'),
        (stuff or getattr(roi_head, 'with_semantic', False), 'its loss needs a semantic map as well as objects'),
    ):
        if refused:
            raise InputError(f'{type(detector).__name__} cannot be adapted: {reason}.')
    return head.num_classes
