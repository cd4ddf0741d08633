"""From the teacher's reading of one view to the student's loss on another."""

import re
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from mmcv.ops import batched_nms
from mmdet.models.roi_heads import StandardRoIHead
from mmdet.registry import MODELS
from mmdet.structures.bbox import bbox2roi
from mmengine.config import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ..errors import InputError
from .boxes import carry, has_area
from .confidence import ConfidenceBranchRoIHead
from .passes import Features, detection_losses, is_two_stage, rpn_losses

BOX_TERM = re.compile('loss.*_(bbox|iou|dfl|l1|xy|wh|offset|pts)')  # as mmdet's heads name them


class Lesson(NamedTuple):
    """The teacher's reading of its view of the target images."""

    samples: list
    boxes: list[InstanceData]
    features: Features | None = None


def soft_cross_entropy(logits: Tensor, teacher_logits: Tensor) -> Tensor:
    """mean over rows of -Σ softmax(teacher) · log softmax(student)."""
    return F.cross_entropy(logits.float(), teacher_logits.float().softmax(1))


@MODELS.register_module()
class CrossDomainDistillHead(nn.Module):
    """The teacher's confident boxes become the student's labels, under the detector's own losses. For any detector.

    Args:
        loss_weight: λ.
        score_thr: T; boxes that score above it are kept. With a confidence branch the score is sqrt(τ·p).
        nms_iou: the overlap at which boxes of one class suppress each other.
        regress: learn the boxes' edges too, not only their classes. The student then copies the teacher's errors.
    """

    keeps_features = False

    def __init__(
        self, loss_weight: float = 0.01, score_thr: float = 0.8, nms_iou: float = 0.3, regress: bool = True
    ) -> None:
        super().__init__()
        if not 0 <= score_thr < 1:
            raise InputError(f'score_thr must be at least 0 and under 1, not {score_thr}.')
        self.loss_weight, self.regress = loss_weight, regress
        self.selection = ConfigDict(score_thr=score_thr, nms=dict(type='nms', iou_threshold=nms_iou), max_per_img=-1)

    def check(self, detector: Any) -> None:
        """Refuse a detector that this head cannot teach."""

    @torch.no_grad()
    def read(self, detector: Any, images: Tensor, samples: list) -> Lesson:
        """A network's pseudo-boxes, in the coordinates of `images`."""
        if not is_two_stage(detector):
            found = [sample.pred_instances for sample in detector.predict(images, samples, rescale=False)]
            return Lesson(samples, [self._select(image) for image in found])
        features = detector.extract_feat(images)
        head = detector.roi_head
        predict = head.predict_confident if isinstance(head, ConfidenceBranchRoIHead) else head.predict_bbox
        boxes = predict(
            features,
            [sample.metainfo for sample in samples],
            detector.rpn_head.predict(features, samples, rescale=False),
            self.selection,
        )
        return Lesson(samples, boxes, features if self.keeps_features else None)

    def _select(self, found: InstanceData) -> InstanceData:
        found = found[found.scores > self.selection.score_thr]
        if not len(found):
            return found
        return found[batched_nms(found.bboxes.float(), found.scores.float(), found.labels, self.selection.nms)[1]]

    def label(self, lesson: Lesson, samples: list) -> int:
        """Make the lesson's boxes the ground truth of the student's `samples`, and count them."""
        for found, origin, sample in zip(lesson.boxes, lesson.samples, samples, strict=True):
            boxes = carry(found.bboxes, origin, sample)
            visible = has_area(boxes)
            sample.gt_instances = InstanceData(bboxes=boxes[visible], labels=found.labels[visible])
        return sum(len(sample.gt_instances) for sample in samples)

    def loss(
        self, student: Any, teacher: Any, images: Tensor, features: Features | None, samples: list, lesson: Lesson
    ) -> dict:
        """The student's unweighted losses on labelled `samples`."""
        return detection_losses(student, images, features, samples, masks=False)

    def kept(self, terms: dict) -> dict:
        """Those of `loss`'s terms that the student learns from."""
        return {name: value for name, value in terms.items() if self.regress or not BOX_TERM.search(name)}


@MODELS.register_module()
class SoftDistillHead(CrossDomainDistillHead):
    """As `CrossDomainDistillHead`, but each of the student's RoIs learns the teacher's class probabilities for it.

    An object under the threshold is then not taught as background. For detectors with a `StandardRoIHead`.
    """

    keeps_features = True

    def __init__(
        self, loss_weight: float = 1.0, score_thr: float = 0.8, nms_iou: float = 0.3, regress: bool = True
    ) -> None:
        super().__init__(loss_weight, score_thr, nms_iou, regress)

    @staticmethod
    def fits(detector: Any) -> bool:
        if not is_two_stage(detector) or type(detector.roi_head) not in (StandardRoIHead, ConfidenceBranchRoIHead):
            return False
        head = detector.roi_head.bbox_head
        return not head.custom_cls_channels and not getattr(head.loss_cls, 'use_sigmoid', False)

    def check(self, detector: Any) -> None:
        if not self.fits(detector):
            raise InputError(
                'SoftDistillHead needs an RPN and a StandardRoIHead with softmax classes; use '
                'CrossDomainDistillHead for this detector.'
            )

    def loss(
        self, student: Any, teacher: Any, images: Tensor, features: Features | None, samples: list, lesson: Lesson
    ) -> dict:
        assert features is not None
        losses, proposals = rpn_losses(student, features, samples)
        head, sampled = student.roi_head, []
        for index, (found, sample) in enumerate(zip(proposals, samples, strict=True)):
            found.priors = found.pop('bboxes')
            assigned = head.bbox_assigner.assign(found, sample.gt_instances)
            sampled.append(
                head.bbox_sampler.sample(
                    assigned, found, sample.gt_instances, feats=[level[index][None] for level in features]
                )
            )
        results = head.bbox_loss(features, sampled)
        rois = bbox2roi(
            [
                carry(result.priors, sample, origin)
                for result, sample, origin in zip(sampled, samples, lesson.samples, strict=True)
            ]
        )
        with torch.no_grad():
            teacher_logits = teacher.roi_head._bbox_forward(lesson.features, rois)['cls_score']
        return dict(
            losses,
            loss_bbox=results['loss_bbox']['loss_bbox'],
            loss_cls=soft_cross_entropy(results['cls_score'], teacher_logits),
        )
