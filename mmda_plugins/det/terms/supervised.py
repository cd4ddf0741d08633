"""The detector's own losses on every labelled stream."""

import torch
from torch import Tensor

from ...engine.terms import LossTerm, named
from ..passes import DetStep
from ..unlisted import sparing_unlisted


class SupervisedBoxes(LossTerm):
    def forward(self, step: DetStep) -> dict[str, Tensor]:
        losses = {}
        for stream in step.labelled:
            if stream == 'source':
                labels = torch.cat([sample.gt_instances.labels for sample in step.batches[stream].samples])
                step.model.source_counts.index_add_(0, labels, torch.ones_like(labels, dtype=torch.float64))
            with sparing_unlisted(step.model.student, step.batches[stream].samples):
                losses.update(named(stream, step.stock_losses(stream)))
        return losses
