"""Distillation of the teacher's class probabilities on the student's RoIs."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from mmdet.structures.bbox import bbox2roi
from torch import Tensor

from ...engine.attributes import replaced
from ...engine.parts import Losses
from ..boxes import project_boxes
from ..networks import has_plain_roi_head
from ..outputs import DetOutputs
from .distill import CrossDomainDistillHead


def soft_cross_entropy(logits: Tensor, wanted: Tensor, class_weight: Sequence[float] | None = None) -> Tensor:
    """mean over rows of -Σ class_weight · wanted · log softmax(logits)."""
    weight = None if class_weight is None else logits.new_tensor(class_weight)
    return F.cross_entropy(logits, wanted, weight)


@MODELS.register_module()
class SoftDistillHead(CrossDomainDistillHead):
    """Soft distillation, as in ALDI (Kay et al., 2024): each RoI learns the teacher's class probabilities for it.

    An object under the threshold is then not taught as background. A detector without a softmax `StandardRoIHead`
    learns the pseudo-boxes' classes, as under `CrossDomainDistillHead`.

    Args:
        loss_weight, score_thr, nms_iou, regress, voting: see `CrossDomainDistillHead`.

    Example:
        terms=[dict(type='SupervisedLoss'), dict(type='SoftDistillHead')]
    """

    def __init__(self, loss_weight: float = 1.0, **options: Any) -> None:
        super().__init__(loss_weight, **options)

    def student_losses(self, outputs: DetOutputs) -> Losses:
        if not has_plain_roi_head(outputs.model.student):
            return super().student_losses(outputs)
        head = outputs.model.student.roi_head
        own_bbox_loss, hard = head.bbox_loss, head.bbox_head.loss_cls

        def bbox_loss(features: tuple[Tensor, ...], sampled: list) -> dict:
            results = own_bbox_loss(features, sampled)
            views = zip(sampled, outputs.view('target').samples, outputs.view('weak').samples, strict=True)
            rois = bbox2roi([project_boxes(result.priors, strong, weak) for result, strong, weak in views])
            with torch.no_grad():
                logits = outputs.teacher_network.roi_head._bbox_forward(outputs.teacher().features, rois)['cls_score']
            loss = soft_cross_entropy(results['cls_score'], logits.softmax(1), getattr(hard, 'class_weight', None))
            results['loss_bbox']['loss_cls'] = hard.loss_weight * loss
            return results

        with replaced(head, bbox_loss=bbox_loss):
            return outputs.compute_losses('target')
