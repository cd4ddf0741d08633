"""The detector's own losses on every labelled stream."""

from mmdet.registry import MODELS

from ...engine.parts import Losses, LossTerm, named
from ..outputs import DetOutputs


@MODELS.register_module()
class SupervisedLoss(LossTerm):
    """The detector's own losses on each labelled stream, logged as `source.loss_cls` and so on.

    Example:
        terms=[dict(type='SupervisedLoss')]
    """

    uses_target = False

    def forward(self, outputs: DetOutputs) -> Losses:
        losses = Losses()
        for stream in outputs.labelled:
            losses.update(named(stream, outputs.losses(stream)))
        return losses
