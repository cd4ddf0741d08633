"""The foundation model as a segmentor's second teacher."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..data.checks import IGNORE
from ..data.streams import DomainStreams
from ..engine.batch import View
from ..foundation import PixelProbe
from ..foundation.teacher import FoundationTeacher
from .anatomy import last_head
from .views import frame_positions


def foundation_share(progress: float) -> float:
    """From 1 to 1/2 over the run: at first the mean teacher knows only the source, and by the end it has had both."""
    return 1 - progress / 2


class FoundationPixels(FoundationTeacher):
    """Its class probabilities are averaged with the mean teacher's."""

    probe_type, views_type = PixelProbe, 'SegViews'

    def prepare(self, model: Any, streams: DomainStreams) -> None:
        super().prepare(model, streams)
        self.target_weight = model.target_weight

    def example(self, model: Any, image: Tensor, sample: Any) -> tuple:
        labels = sample.gt_sem_seg.data[0]
        return image, labels.masked_fill(labels == getattr(last_head(model.student), 'ignore_index', IGNORE), IGNORE)

    def predict(self, image: Tensor, sample: Any) -> Tensor:
        rows, columns = ((sample.positions >= 0).any(axis).to(image.device) for axis in (1, 0))  # without any padding
        return (255 * self.probe(image[:, rows][:, :, columns])).round().to('cpu', torch.uint8)

    def forward(self, probabilities: Tensor, weak: View) -> Tensor:
        grids = 2 * frame_positions(weak, probabilities.shape[2:])[0] - 1
        own = [
            F.grid_sample(
                self.prediction(sample.img_path)[None].to(grid), grid, padding_mode='border', align_corners=False
            )
            for sample, grid in zip(weak.samples, grids[:, None], strict=True)
        ]
        return probabilities.lerp(F.normalize(torch.cat(own), p=1), foundation_share(self.target_weight.progress))
