"""From the teacher's objects in the weak view to the student's loss on the strong one."""

import re
from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from torch import Tensor

from ...engine.attributes import replaced
from ...engine.terms import LossTerm, named
from ..anatomy import fewest_boxes
from ..boxes import has_area, project_boxes, project_masks
from ..labeller import BoxLabeller, PseudoBoxes
from ..passes import DetStep

# The losses on a box's edges, as mmdet's heads name them.
BOX_TERM = re.compile('loss.*_(bbox|iou|dfl|l1|xy|wh|offset|pts|grid|reg|shape)|(off|guiding|centripetal)_loss')


def as_ground_truth(found: InstanceData, weak: Any, strong: Any) -> InstanceData:
    """The objects found on the sample `weak` that can be seen on the sample `strong`, in its coordinates."""
    boxes = project_boxes(found.bboxes, weak, strong)
    visible = has_area(boxes)
    truth = InstanceData(bboxes=boxes[visible], labels=found.labels[visible], scores=found.scores[visible])
    if 'masks' in found and not masks_come_from_boxes(strong):
        truth.masks = project_masks(found.masks[visible], weak, strong)
        return truth[torch.from_numpy(truth.masks.areas > 0)]
    return truth


def masks_come_from_boxes(sample: Any) -> bool:
    """Whether the preprocessor makes the targets of the mask head, as BoxInst's does: this sample came without any."""
    return 'masks' in sample.get('gt_instances', ())


def _derive_targets(preprocessor: Any, images: Tensor, samples: list) -> None:
    """Show the preprocessor its own output again, now with boxes."""
    with replaced(preprocessor, _enable_normalize=False, _channel_conversion=False, batch_augments=None):
        made = preprocessor(dict(inputs=list(images), data_samples=samples), True)['data_samples']
    for sample, other in zip(samples, made, strict=True):
        sample.gt_instances = other.gt_instances


@MODELS.register_module()
class CrossDomainDistillHead(LossTerm):
    """The teacher's confident boxes become the student's labels, under the detector's own losses. For any detector.

    Args:
        loss_weight: λ.
        score_thr: T; boxes that score above it are kept. With a confidence branch the score is sqrt(τ·p).
        nms_iou: the overlap at which boxes of one class suppress each other.
        regress: learn the boxes' edges too, not only their classes. The student then copies the teacher's errors.
        voting: a box's edges are the mean of those of the teacher's boxes around it, which NMS would throw away.
    """

    def __init__(
        self,
        loss_weight: float = 0.01,
        score_thr: float = 0.8,
        nms_iou: float = 0.3,
        regress: bool = True,
        voting: bool = False,
    ) -> None:
        super().__init__()
        self.loss_weight, self.regress = loss_weight, regress
        self.labeller = BoxLabeller(score_thr, nms_iou, voting=voting)

    def check(self, detector: Any) -> None:
        """Refuse a detector that this term cannot train."""

    def student_losses(self, step: DetStep, pseudo: PseudoBoxes) -> dict:
        """Unweighted, once the target's samples have their pseudo-labels."""
        return step.stock_losses('target')

    def forward(self, step: DetStep) -> dict[str, Tensor]:
        if not step.target_weight:
            return {}
        model, samples = step.model, step.target.samples
        pseudo = self.labeller(model.teacher, step.weak)
        derived = masks_come_from_boxes(samples[0])
        for found, weak, strong in zip(pseudo.instances, step.weak.samples, samples, strict=True):
            strong.gt_instances = as_ground_truth(found, weak, strong)
        if derived:
            _derive_targets(model.student.data_preprocessor, step.target.images, samples)
        labels = torch.cat([sample.gt_instances.labels for sample in samples])
        model.pseudo_counts.index_add_(0, labels, torch.ones_like(labels, dtype=torch.float64))
        # With no pseudo-box at all the pass still runs, at weight 0: other ranks wait for it in SyncBN and heads.
        if fewest_boxes(model.student) and not len(labels):  # such a head fails on a batch without any object
            box = step.target.images.new_tensor([[0, 0, *samples[0].img_shape[::-1]]])
            samples[0].gt_instances = InstanceData(bboxes=box, labels=labels.new_zeros(1))
        losses = self.student_losses(step, pseudo)
        kept = {name: value for name, value in losses.items() if self.regress or not BOX_TERM.search(name)}
        return dict(
            named('target', kept, self.loss_weight * step.target_weight * bool(len(labels))),
            pseudo_boxes=step.target.images.new_full((), len(labels) / len(samples)),
        )
