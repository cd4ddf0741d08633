"""The detector that joins the four streams into UMT's loss."""

from typing import Any

import torch
from mmdet.models.detectors import RPN
from mmdet.registry import MODELS
from mmdet.structures.bbox import bbox_overlaps
from mmengine.utils import apply_to
from torch import Tensor

from ..data.streams import LABELLED
from ..engine.model import Survey, TeacherStudent, named, replaced
from ..errors import InputError
from .passes import detection_losses, is_two_stage, stream_features
from .roi_align import use_quick_roi_align

DOUBTFUL = 0.2  # the score from which a survey takes a box as evidence of its class


def box_classes(detector: Any) -> int:
    """How many classes the detector finds. Raises the reason if pseudo-boxes cannot teach it."""
    name = type(detector).__name__
    if hasattr(detector, 'language_model'):
        raise InputError(f'{name} cannot be adapted: it needs a text prompt for each image.')
    head = getattr(getattr(detector, 'roi_head', detector), 'bbox_head', None)
    if head is None or isinstance(detector, RPN):
        raise InputError(f'{name} cannot be adapted: it has no box head that predicts classes.')
    if hasattr(detector, 'roi_head') and not is_two_stage(detector):
        raise InputError(f'{name} cannot be adapted: it needs stored proposals, or labels other than boxes.')
    with_masks = not hasattr(detector, 'roi_head') and (hasattr(detector, 'mask_head') or hasattr(head, 'loss_mask'))
    if with_masks or getattr(getattr(detector, 'roi_head', None), 'with_semantic', False):
        raise InputError(
            f'{name} cannot be adapted: its loss needs masks for every image, and pseudo-labels are boxes.'
        )
    return (head[-1] if isinstance(head, torch.nn.ModuleList) else head).num_classes


def _in_full_precision(head: Any, inputs: Any, outputs: Any) -> Any:
    """Under autocast, decode boxes and run NMS in float32: bfloat16 cannot tell pixel 300 from pixel 301."""
    return apply_to(outputs, lambda value: torch.is_tensor(value) and value.is_floating_point(), Tensor.float)


@MODELS.register_module()
class UnbiasedMeanTeacher(TeacherStudent):
    """loss = det(source) + det(target-like) + λ·det(target, the teacher's boxes) + γ·confidence.

    The streams that `DomainStreams` supplies decide which terms exist, and the RoI head whether the last one does.

    Args:
        detector: any stock detector's config.
        distill: the config of a `CrossDomainDistillHead` or `SoftDistillHead`; by default the paper's.
        predict_with, channels_last, partial_load, bfloat16, data_preprocessor: see `TeacherStudent`.
    """

    def __init__(
        self,
        detector: dict,
        distill: dict | None = None,
        predict_with: str = 'teacher',
        channels_last: bool = True,
        partial_load: bool = False,
        bfloat16: bool = False,
        data_preprocessor: dict | None = None,
    ) -> None:
        super().__init__(detector, predict_with, channels_last, partial_load, bfloat16, data_preprocessor)
        self.count_classes(box_classes(self.student))
        self.distill = MODELS.build({'type': 'CrossDomainDistillHead', **(distill or {})})
        self.distill.check(self.student)
        use_quick_roi_align(self)
        for module in self.modules():
            if hasattr(module, 'loss_cls'):
                module.register_forward_hook(_in_full_precision)

    def loss(self, inputs: dict[str, Tensor], samples: dict[str, list]) -> dict[str, Tensor]:
        streams = [stream for stream in LABELLED if stream in inputs]
        labels = torch.cat([sample.gt_instances.labels for sample in samples['source']])
        self.source_counts.index_add_(0, labels, torch.ones_like(labels, dtype=torch.float64))
        lesson = None
        if 'target' in inputs and not self.in_burn_in and self.trust:
            lesson = self.distill.read(self.teacher, inputs['teacher'], samples['teacher'])
        features = stream_features(
            self.student, {stream: inputs[stream] for stream in streams + ['target'] * (lesson is not None)}
        )
        losses = {}
        for stream in streams:
            losses.update(
                named(stream, detection_losses(self.student, inputs[stream], features[stream], samples[stream]))
            )
        if lesson is not None:
            count = self.distill.label(lesson, samples['target'])
            # With no pseudo-box at all the pass still runs, at weight 0: other ranks wait for it in SyncBN and heads.
            terms = self.distill.loss(
                self.student, self.teacher, inputs['target'], features['target'], samples['target'], lesson
            )
            losses.update(
                named('target', self.distill.kept(terms), self.distill.loss_weight * self.trust * bool(count))
            )
            losses['pseudo_boxes'] = inputs['target'].new_full((), count / len(samples['target']))
        return losses

    def survey(self, inputs: dict[str, Tensor], samples: dict[str, list]) -> Survey:
        sure = self.distill.selection.score_thr
        with replaced(self.distill.selection, score_thr=min(sure, DOUBTFUL)):
            seen = [
                self.distill.read(network, inputs['teacher'], samples['teacher']).boxes
                for network in (self.teacher, self.student)
            ]
        teacher, student = ([found[found.scores > sure] for found in images] for images in seen)
        shared = total = 0
        for one, other in zip(teacher, student, strict=True):
            same = (bbox_overlaps(one.bboxes, other.bboxes) >= 0.5) & (one.labels[:, None] == other.labels)
            shared += int(same.any(0).sum() + same.any(1).sum())
            total += len(one) + len(other)
        labels, scores = (torch.cat([found[key] for found in seen[0]]) for key in ('labels', 'scores'))
        classes = len(self.source_counts)
        return Survey(
            labels[scores > sure].bincount(minlength=classes),
            scores.new_zeros(classes).index_add_(0, labels, scores),
            torch.tensor([shared, total]),
        )
