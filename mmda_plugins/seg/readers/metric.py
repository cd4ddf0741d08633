"""Segmentation scores by class name."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from mmseg.evaluation import IoUMetric
from mmseg.registry import METRICS
from torch import Tensor

from ...data.names import ClassNames


@METRICS.register_module()
class NamedIoUMetric(IoUMetric):
    """`IoUMetric` that also returns each class's score, as `IoU.<name>`.

    Args:
        means: further means to report, each over the classes that it names, as SYNTHIA's 16 and 13.

    Example:
        val_evaluator = dict(type='NamedIoUMetric', means=dict(mIoU_vehicles=['car', 'bus']))
    """

    def __init__(self, means: Mapping[str, Sequence[str]] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.means = means or {}

    @staticmethod
    def intersect_and_union(found: Tensor, truth: Tensor, num_classes: int, ignore_index: int) -> tuple[Tensor, ...]:
        """As `IoUMetric`'s, in one count. A value beyond the classes is of none of them, even if there is only one."""
        side = num_classes + 1
        pairs = (truth.int().clamp(0, num_classes) * side + found.int().clamp(0, num_classes)).flatten()
        pairs = pairs.masked_fill(truth.flatten() == ignore_index, side**2)
        counts = pairs.bincount(minlength=side**2 + 1)[:-1].view(side, side).cpu().float()
        shared, predicted, labelled = counts.diag()[:-1], counts.sum(0)[:-1], counts.sum(1)[:-1]
        return shared, predicted + labelled - shared, predicted, labelled

    def compute_metrics(self, results: list) -> dict[str, float]:
        metrics = super().compute_metrics(results)
        if self.format_only:
            return metrics
        shared, union = (torch.stack([result[part] for result in results]).double().sum(0) for part in (0, 1))
        scores = (100 * shared / union).numpy()  # NaN for a class that is neither present nor predicted
        names = ClassNames(self.dataset_meta['classes'])
        for title, classes in self.means.items():
            metrics[title] = round(float(np.nanmean([scores[names.label(name, title)] for name in classes])), 2)
        metrics.update(
            {f'IoU.{name}': round(float(score), 2) for name, score in zip(names.classes, scores, strict=True)}
        )
        return metrics
