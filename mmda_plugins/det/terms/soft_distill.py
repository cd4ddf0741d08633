"""Distillation of the teacher's class probabilities on the student's RoIs."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models.roi_heads import StandardRoIHead
from mmdet.registry import MODELS
from mmdet.structures.bbox import bbox2roi
from torch import Tensor

from ...engine.attributes import replaced
from ...errors import InputError
from ..anatomy import scores_by_softmax
from ..boxes import project_boxes
from ..confidence import ConfidenceBranchRoIHead
from ..labeller import PseudoBoxes
from ..passes import DetStep
from .distill import CrossDomainDistillHead


def soft_cross_entropy(logits: Tensor, wanted: Tensor, class_weight: Sequence[float] | None = None) -> Tensor:
    """mean over rows of -Σ class_weight · wanted · log softmax(logits)."""
    weight = None if class_weight is None else logits.new_tensor(class_weight)
    return F.cross_entropy(logits, wanted, weight)


@MODELS.register_module()
class SoftDistillHead(CrossDomainDistillHead):
    """As `CrossDomainDistillHead`, but each of the student's RoIs learns the teacher's class probabilities for it.

    An object under the threshold is then not taught as background. For detectors with a `StandardRoIHead`.
    """

    def __init__(
        self,
        loss_weight: float = 1.0,
        score_thr: float = 0.8,
        nms_iou: float = 0.3,
        regress: bool = True,
        voting: bool = False,
    ) -> None:
        super().__init__(loss_weight, score_thr, nms_iou, regress, voting)

    @staticmethod
    def fits(detector: Any) -> bool:
        head = getattr(detector, 'roi_head', None)
        plain = type(head) is StandardRoIHead or type(head) is ConfidenceBranchRoIHead
        return plain and scores_by_softmax(detector) and not detector.roi_head.bbox_head.custom_cls_channels

    def check(self, detector: Any) -> None:
        if not self.fits(detector):
            raise InputError(
                'SoftDistillHead needs a StandardRoIHead with softmax classes; use CrossDomainDistillHead for this '
                'detector.'
            )

    def student_losses(self, step: DetStep, pseudo: PseudoBoxes) -> dict:
        head = step.model.student.roi_head
        stock_bbox_loss, hard = head.bbox_loss, head.bbox_head.loss_cls

        def bbox_loss(features: Any, sampled: list) -> dict:
            results = stock_bbox_loss(features, sampled)
            views = zip(sampled, step.target.samples, step.weak.samples, strict=True)
            rois = bbox2roi([project_boxes(result.priors, strong, weak) for result, strong, weak in views])
            with torch.no_grad():
                wanted = step.model.teacher.roi_head._bbox_forward(pseudo.features, rois)['cls_score'].softmax(1)
            blocks = wanted.split([len(result.priors) for result in sampled])
            for block, result, sample in zip(blocks, sampled, step.target.samples, strict=True):
                # The mean teacher's own probabilities would undo what a second teacher has made certain.
                certain = sample.gt_instances.scores[result.pos_assigned_gt_inds, None] == 1
                hard_labels = F.one_hot(result.pos_gt_labels, block.shape[1])
                block[: len(certain)] = torch.where(certain, hard_labels, block[: len(certain)])
            loss = soft_cross_entropy(results['cls_score'], wanted, getattr(hard, 'class_weight', None))
            results['loss_bbox']['loss_cls'] = hard.loss_weight * loss
            return results

        with replaced(head, bbox_loss=bbox_loss):
            return step.stock_losses('target')
