"""The detector that joins the streams into UMT's loss."""

import torch
from mmdet.registry import MODELS
from mmdet.structures.bbox import bbox_overlaps
from mmengine.structures import InstanceData
from torch import Tensor

from ..engine.batch import View
from ..engine.model import Survey, TeacherStudent
from .anatomy import box_classes
from .foundation import FoundationBoxes
from .labeller import PseudoBoxes
from .passes import DetStep
from .roi_align import use_quick_roi_align
from .terms.supervised import SupervisedBoxes

DOUBTFUL = 0.2  # the score from which a survey takes a box as evidence of its class


def agreement(one: InstanceData, other: InstanceData) -> Tensor:
    """(2,): how many boxes of either have one of their class and place in the other, and how many there are."""
    same = (bbox_overlaps(one.bboxes, other.bboxes) >= 0.5) & (one.labels[:, None] == other.labels)
    matched = torch.cat([same.any(1), same.any(0)])
    return torch.stack([matched.sum(), torch.ones_like(matched).sum()])


@MODELS.register_module()
class UnbiasedMeanTeacher(TeacherStudent):
    """loss = det(source) + det(target-like) + λ·det(target, the teacher's boxes) + γ·confidence.

    The streams that `DomainStreams` supplies decide which terms exist, and the RoI head whether the last one does.

    Args:
        detector: any stock detector's config.
        distill: the config of a `CrossDomainDistillHead` or `SoftDistillHead`; by default the paper's.
        foundation: the arguments of a `FoundationTeacher`, or None for no second teacher.
        predict_with, channels_last, partial_load, bfloat16, data_preprocessor: see `TeacherStudent`.
    """

    step_type = DetStep
    count_classes = staticmethod(box_classes)

    def __init__(
        self,
        detector: dict,
        distill: dict | None = None,
        predict_with: str = 'teacher',
        channels_last: bool = True,
        partial_load: bool = False,
        bfloat16: bool = False,
        data_preprocessor: dict | None = None,
        foundation: dict | None = None,
    ) -> None:
        super().__init__(detector, predict_with, channels_last, partial_load, bfloat16, data_preprocessor)
        self.supervised = SupervisedBoxes()
        self.distill = MODELS.build({'type': 'CrossDomainDistillHead', **(distill or {})})
        self.distill.check(self.student)
        self.labeller = self.distill.labeller
        self.foundation = None if foundation is None else FoundationBoxes(self.num_classes, **foundation)
        self.labeller.refiners[:0] = [self.foundation] if self.foundation else []
        self.joins_passes: bool | None = None  # found by `DetStep`, at the first chance
        use_quick_roi_align(self)

    def survey(self, weak: View) -> Survey:
        sure = self.labeller.score_thr
        seen = [self.labeller(network, weak, min(sure, DOUBTFUL)).instances for network in (self.teacher, self.student)]
        teacher, student = ([found[found.scores > sure] for found in images] for images in seen)
        labels, scores = (torch.cat([found[key] for found in seen[0]]) for key in ('labels', 'scores'))
        return Survey(
            labels[scores > sure].bincount(minlength=self.num_classes),
            scores.new_zeros(self.num_classes).index_add_(0, labels, scores),
            torch.stack([agreement(*pair) for pair in zip(teacher, student, strict=True)]).sum(0),
        )

    def teacher_pass(self, weak: View) -> PseudoBoxes:
        return self.labeller(self.teacher, weak)
