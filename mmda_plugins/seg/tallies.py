"""Each image's share in a segmentor's score, kept so that any resample of the images can be scored at once."""

from dataclasses import dataclass

import numpy as np
from mmengine.evaluator import BaseMetric
from mmseg.evaluation import IoUMetric


@dataclass(frozen=True)
class PixelTally:
    name: str  # 'mIoU', 'mDice' or 'mFscore'
    areas: np.ndarray  # (3, N, K): the pixels of each class that are right, predicted and labelled in each image
    beta: float = 1.0
    nan_to_num: float | None = None
    scale: float = 1.0

    @property
    def key(self) -> str:
        return self.name

    def scores(self, weights: np.ndarray) -> np.ndarray:
        right, predicted, labelled = weights @ self.areas
        with np.errstate(divide='ignore', invalid='ignore'):
            if self.name == 'mIoU':
                scores = right / (predicted + labelled - right)
            elif self.name == 'mDice':
                scores = 2 * right / (predicted + labelled)
            else:
                precision, recall = right / predicted, right / labelled
                scores = (1 + self.beta**2) * precision * recall / (self.beta**2 * precision + recall)
        return 100 * (scores if self.nan_to_num is None else np.nan_to_num(scores, nan=self.nan_to_num))

    def outcomes(self) -> np.ndarray:
        return np.hstack(list(self.areas))


def tallies_of(metric: BaseMetric) -> list[PixelTally]:
    """A tally for each main score of a metric that has just been computed; none for a metric of another kind."""
    if not isinstance(metric, IoUMetric) or type(metric).process is not IoUMetric.process:
        return []
    areas = np.array([[result[part].numpy() for result in metric.results] for part in (0, 2, 3)], float)
    names = [metric.metrics] if isinstance(metric.metrics, str) else metric.metrics
    return [PixelTally(name, areas, metric.beta, metric.nan_to_num) for name in names]
