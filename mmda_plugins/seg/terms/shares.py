"""For the log: each class's share of the recent predictions on the target, and of the source's labels."""

from torch import Tensor

from ...engine.terms import LossTerm
from ..maps import class_counts, likeliest
from ..passes import SegStep

MOMENTUM = 0.95  # of the running count of predicted target pixels


class ClassShares(LossTerm):
    def forward(self, step: SegStep) -> dict[str, Tensor]:
        if not step.target_weight:
            return {}
        model = step.model
        # A pass that exists already, if there is one. A teacher with statistics of its own needs its pass to get them.
        made = step.weak_pass(by_teacher=model.own_teacher_stats or True in step.weak_passes or not step.weak_passes)
        model.target_counts.mul_(MOMENTUM).add_(
            class_counts(likeliest(made.logits, step.target_map), model.num_classes)
        )
        target, source = (counts / counts.sum().clamp(min=1) for counts in (model.target_counts, model.source_counts))
        shares = {}
        for name, on_target, in_source in zip(model.class_names, target, source, strict=True):
            name = name.replace('loss', 'Loss')  # mmengine sums every key that contains 'loss', as 'blossom' does
            shares.update({f'share.{name}': on_target, f'share.{name}.source': in_source})
        return shares
