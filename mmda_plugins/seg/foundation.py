"""The foundation model as a segmentor's second teacher, and how far it is trusted beside the first."""

import functools
from collections.abc import Iterable
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.logging import print_log
from torch import Tensor

from ..data.checks import IGNORE
from ..data.seeding import seeded
from ..data.streams import DomainStreams, collate_streams
from ..engine.attributes import evaluating
from ..engine.batch import View
from ..engine.probe import weak_views
from ..foundation import PixelProbe
from ..foundation.teacher import FoundationTeacher
from .anatomy import last_head
from .maps import labels_of, likeliest, mean_iou, resized
from .passes import predict_pass
from .views import frame_positions

JUDGED = 24  # images of each domain on which the two teachers are compared


def foundation_shares(own: float, first: float, on_source: float, on_target: float) -> tuple[float, float]:
    """The second teacher's share at the start and at the end of self-training, by inverse squared error.

    `own` and `first` are the two teachers' mean IoU with the labels, and the others their mean IoU with each other.
    The foundation model is taken to be as good on the target as on the source, so what their agreement loses there, the
    first teacher has lost. By the end of the run it should have won that back.
    """
    kept = min(on_target / max(on_source, 1e-6), 1)
    start, end = ((1 - skill) ** 2 for skill in (first * kept, first))
    return start / max(start + (1 - own) ** 2, 1e-12), end / max(end + (1 - own) ** 2, 1e-12)


class FoundationPixels(FoundationTeacher):
    """Its class probabilities are averaged with the mean teacher's, by `foundation_shares`."""

    probe_type, views_type = PixelProbe, 'SegViews'
    shares: Tensor

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.register_buffer('shares', torch.full((2,), -1.0))  # until the teachers have been compared

    def prepare(self, model: Any, streams: DomainStreams) -> None:
        super().prepare(model, streams)
        self.target_weight, self._compare = model.target_weight, functools.partial(self._compare_teachers, model)

    def example(self, model: Any, image: Tensor, sample: Any) -> tuple:
        labels = sample.gt_sem_seg.data[0]
        return image, labels.masked_fill(labels == getattr(last_head(model.student), 'ignore_index', IGNORE), IGNORE)

    def predict(self, image: Tensor, sample: Any) -> Tensor:
        rows, columns = ((sample.positions >= 0).any(axis).to(image.device) for axis in (1, 0))  # without any padding
        return (255 * self.probe(image[:, rows][:, :, columns])).round().to('cpu', torch.uint8)

    def probabilities(self, weak: View, size: Any) -> Tensor:
        """Its own, (N, K, *size), on views of the target."""
        grids = 2 * frame_positions(weak, size)[0] - 1
        own = [
            F.grid_sample(
                self.prediction(sample.img_path)[None].to(grid), grid, padding_mode='border', align_corners=False
            )
            for sample, grid in zip(weak.samples, grids[:, None], strict=True)
        ]
        return F.normalize(torch.cat(own), p=1)

    def _on_labelled(self, model: Any, packed: dict) -> list[Tensor]:
        """A sample's labels, and the second and the first teacher's."""
        image, truth = self.example(model, self.as_rgb(packed['inputs']), packed['data_samples'])
        images = model.data_preprocessor(collate_streams([[('source', packed)]]), True)['inputs']['source'].images
        first = resized(predict_pass(model.teacher, images).logits, images.shape[2:])[
            ..., : len(truth), : truth.shape[1]
        ]
        truth = truth[None].to(image.device)
        return [truth, likeliest(resized(self.probe(image)[None], truth.shape[1:]), truth), likeliest(first, truth)]

    def agreement(self, model: Any, views: Iterable[View]) -> float:
        """The mean IoU of the two teachers' labels on views of the target."""
        own, first = [], []
        for weak in views:
            logits, known = predict_pass(model.teacher, weak.images).logits, labels_of(weak.samples)
            own.append(likeliest(self.probabilities(weak, logits.shape[2:]), known).flatten())
            first.append(likeliest(logits, known).flatten())
        return mean_iou(torch.cat(own), torch.cat(first), model.num_classes)

    def _compare_teachers(self, model: Any) -> None:
        count = min(JUDGED, self.examples)
        with seeded('teachers'), evaluating(model.teacher):
            labelled = [self._on_labelled(model, packed) for packed in self.drawn(1, count)]
            truth, own, first = (torch.cat([one.flatten() for one in maps]) for maps in zip(*labelled, strict=True))
            scores = [mean_iou(*pair, model.num_classes) for pair in ((truth, own), (truth, first), (own, first))]
            scores.append(self.agreement(model, weak_views(model, self._target, count)))
        self.shares.copy_(torch.tensor(foundation_shares(*scores)))
        print_log(
            'On labelled images the second teacher has an mIoU of {:.0%}, and the first of {:.0%}. They agree by '
            '{:.0%} there, and {:.0%} on the target. The second gets a share of {:.0%}, falling to {:.0%}.'.format(
                *scores, *self.shares.tolist()
            ),
            logger='current',
        )

    def forward(self, probabilities: Tensor, weak: View) -> Tensor:
        if self.target_weight.iteration + 1 < self.target_weight.burn_in:  # the first teacher is not ready to be judged
            return probabilities
        if self.shares[0] < 0:
            self._compare()
        share = self.shares[0].lerp(self.shares[1], self.target_weight.progress)
        return probabilities.lerp(self.probabilities(weak, probabilities.shape[2:]), share)
