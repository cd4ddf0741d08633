"""The student's loss on the pseudo-boxes."""

import re

from mmdet.registry import MODELS

from ...engine.parts import Losses, LossTerm, named
from ..outputs import DetOutputs

# The losses on a box's edges, as mmdet's heads name them.
BOX_TERM = re.compile('loss.*_(bbox|iou|dfl|l1|xy|wh|offset|pts|grid|reg|shape)|(off|guiding|centripetal)_loss')


@MODELS.register_module()
class CrossDomainDistillHead(LossTerm):
    """UMT's cross-domain distillation (Deng et al., CVPR 2021): the detector's own losses on the pseudo-boxes.

    It suits any detector.

    Args:
        loss_weight: λ.
        score_thr: T, the labeller's `threshold`.
        nms_iou, voting: those of the labeller.
        regress: learn the boxes' edges too, not only their classes. The student then copies the teacher's errors.

    Example:
        distill=dict(type='CrossDomainDistillHead', loss_weight=0.01, score_thr=0.8)
    """

    def __init__(
        self,
        loss_weight: float = 0.01,
        score_thr: float | None = None,
        nms_iou: float | None = None,
        regress: bool = True,
        voting: bool | None = None,
    ) -> None:
        super().__init__()
        self.loss_weight, self.regress = loss_weight, regress
        self._labelling = dict(threshold=score_thr, nms_iou=nms_iou, voting=voting)

    def labeller_options(self) -> dict:
        return {key: value for key, value in self._labelling.items() if value is not None}

    def student_losses(self, outputs: DetOutputs) -> Losses:
        return outputs.losses('target')

    def forward(self, outputs: DetOutputs) -> Losses:
        losses = self.student_losses(outputs)
        kept = {name: value for name, value in losses.items() if self.regress or not BOX_TERM.search(name)}
        return named('target', kept, self.loss_weight * outputs.target_weight * outputs.model.labeller.label_weight)
