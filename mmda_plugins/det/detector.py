"""Any detector, with its mean teacher."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.registry import MODELS
from mmdet.structures.bbox import bbox_overlaps
from mmdet.utils import ConfigType, OptConfigType
from mmengine.structures import InstanceData
from torch import Tensor

from ..engine.attributes import replaced
from ..engine.batch import View
from ..engine.model import PseudoLabelStats, TeacherStudent
from ..engine.parts import Losses
from .networks import box_classes
from .outputs import DetOutputs
from .roi_align import use_quick_roi_align

DOUBTFUL = 0.2  # the score from which a box is evidence of its class


def agreement(one: InstanceData, other: InstanceData) -> Tensor:
    """(2,): how many boxes of either have one of their class and place in the other, and how many there are."""
    same = (bbox_overlaps(one.bboxes, other.bboxes) >= 0.5) & (one.labels[:, None] == other.labels)
    matched = torch.cat([same.any(1), same.any(0)])
    return torch.stack([matched.sum(), torch.ones_like(matched).sum()])


@MODELS.register_module()
class UnbiasedMeanTeacher(TeacherStudent):
    """Unbiased Mean Teacher for Cross-domain Object Detection (Deng et al., CVPR 2021).

    loss = det(source) + det(target-like) + λ·det(target, the teacher's boxes) + γ·confidence. The streams that
    `DomainStreams` supplies decide which of these exist, and the RoI head whether the last one does.

    Args:
        detector: any mmdet detector's config.
        distill: the config of a `CrossDomainDistillHead`, or only its arguments.
        terms: in place of the paper's terms, which are a `SupervisedLoss` and `distill`. A `distill` is added to them.
        labeller, predict_with, channels_last, partial_load, class_groups, data_preprocessor: see `TeacherStudent`.

    Example:
        model = dict(_delete_=True, type='UnbiasedMeanTeacher', detector=_base_.model, distill=dict(loss_weight=0.01))
    """

    outputs_type = DetOutputs
    count_classes = staticmethod(box_classes)

    def __init__(
        self,
        detector: ConfigType,
        distill: OptConfigType = None,
        terms: Sequence[ConfigType] | None = None,
        **options: Any,
    ) -> None:
        if terms is None:
            terms, distill = [dict(type='SupervisedLoss')], distill or {}
        if distill is not None:
            terms = [*terms, {'type': 'CrossDomainDistillHead', **distill}]
        super().__init__(detector, terms, **options)
        self.joins_passes: bool | None = None  # found by `DetOutputs`, at the first chance
        use_quick_roi_align(self)

    def count_labels(self, outputs: DetOutputs) -> Losses:
        def count(view: str, counts: Tensor) -> Tensor:
            labels = torch.cat([sample.gt_instances.labels for sample in outputs.samples(view)])
            counts.index_add_(0, labels, torch.ones_like(labels))
            return counts.new_full((), len(labels)) / len(outputs.samples(view))

        if 'source' in outputs.labelled:
            count('source', self.source_counts)
        return dict(pseudo_boxes=count('target', self.pseudo_counts)) if outputs.has_pseudo_labels else {}

    def pseudo_label_stats(self, weak: View) -> PseudoLabelStats:
        sure = self.labeller.threshold
        with replaced(self.labeller, threshold=min(sure, DOUBTFUL)):
            seen = [self.labeller(self.outputs_on(weak, network)) for network in (self.teacher, self.student)]
        teacher, student = ([found[found.scores > sure] for found in images] for images in seen)
        labels, scores = (torch.cat([found[key] for found in seen[0]]) for key in ('labels', 'scores'))
        return PseudoLabelStats(
            labels[scores > sure].bincount(minlength=self.num_classes),
            scores.new_zeros(self.num_classes).index_add_(0, labels, scores),
            torch.stack([agreement(*pair) for pair in zip(teacher, student, strict=True)]).sum(0),
        )
