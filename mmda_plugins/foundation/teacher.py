"""A probe as the second teacher of an adaptation model."""

import copy
import functools
import time
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from mmcv.transforms import Compose
from torch import Tensor

from ..data.streams import DomainStreams
from ..engine.terms import Part
from ..errors import InputError
from .encoder import DEFAULT_MODEL, FrozenEncoder
from .probe import POLARITY_SAMPLE

REMEMBERED = 1024  # target images whose predictions are kept; more are predicted again when they are next drawn


class FoundationTeacher(Part):
    """Fitted on the labelled streams before the first step, and then frozen. It predicts on whole target images, and
    each task's subclass joins that with the mean teacher's prediction on a view.

    Args:
        num_classes: K; the model fills it in.
        name: a timm model.
        weights: a file of that model's weights, in place of the download.
        whole: the steps between loading and packing that give a whole image at the scale at which it is tested.
        examples: how many labelled images the probe is fitted on.
    """

    probe_type: type
    views_type: str
    value_range: Tensor

    def __init__(
        self,
        num_classes: int,
        name: str = DEFAULT_MODEL,
        weights: str | None = None,
        whole: Sequence[dict] = (),
        examples: int = 64,
    ) -> None:
        super().__init__()
        self.probe = self.probe_type(FrozenEncoder(name, weights), num_classes)
        self.whole, self.examples = list(whole), examples
        self.register_buffer('value_range', torch.zeros(2))  # of the images' pixels; all zero until it is fitted
        self.seconds: list[float] = []  # that the first predictions took

    def example(self, model: Any, image: Tensor, sample: Any) -> tuple:
        """What the probe's `fit` takes, from an image as it reads it and the stock sample with its labels."""
        raise NotImplementedError

    def predict(self, image: Tensor, sample: Any) -> Any:
        """On a whole image. The result is remembered, so it should be small and on the CPU."""
        raise NotImplementedError

    def as_rgb(self, image: Tensor) -> Tensor:
        """A packed image of any range as RGB from 0 to 1. Other than three channels are averaged into grey."""
        low, high = self.value_range
        image = ((image.to(low.device).float() - low) / (high - low)).clamp(0, 1)
        return image.flip(0) if len(image) == 3 else image.mean(0, keepdim=True).expand(3, -1, -1)

    def _whole_image(self, path: str) -> tuple[Tensor, Any]:
        packed = self._pipeline(dict(img_path=path))
        return packed['inputs'], packed['data_samples']

    def _predict_file(self, path: str) -> Any:
        began, (image, sample) = time.monotonic(), self._whole_image(path)
        prediction = self.predict(self.as_rgb(image), sample)
        if len(self.seconds) < REMEMBERED:
            self.seconds.append(time.monotonic() - began)
        return prediction

    def drawn(self, seed: int, count: int) -> Iterator[dict]:
        """Packed samples of the labelled streams in turn."""
        streams = self._labelled
        return (streams[index % len(streams)].draw(seed, index // len(streams)) for index in range(count))

    def prepare(self, model: Any, streams: DomainStreams) -> None:
        labelled = [stream for stream in streams.streams.values() if stream.labelled]
        if not labelled or 'target' not in streams.streams:
            raise InputError('The foundation teacher needs labelled images to be fitted on, and a target.')
        target = streams.streams['target'].dataset
        self._pipeline = Compose(
            [target.pipeline.transforms[0], dict(type=self.views_type, shared=copy.deepcopy(self.whole))]
        )
        self._labelled, self._target = labelled, streams.streams['target']
        self.prediction = functools.lru_cache(REMEMBERED)(self._predict_file)
        if self.value_range.any():  # a checkpoint has brought it along
            return
        indices = torch.linspace(0, len(target) - 1, min(POLARITY_SAMPLE, self.examples)).long().unique().tolist()
        unlabelled = [self._whole_image(target.get_data_info(index)['img_path'])[0] for index in indices]
        values = torch.cat([image.flatten()[::7].float() for image in unlabelled])
        is_8_bit = values.min() >= 0 and 16 < values.max() <= 255 or unlabelled[0].dtype == torch.uint8
        self.value_range.copy_(torch.tensor([0, 255] if is_8_bit else [values.min(), values.max() + 1e-6]))
        self.probe.fit(
            [
                self.example(model, self.as_rgb(packed['inputs']), packed['data_samples'])
                for packed in self.drawn(0, self.examples)
            ],
            [self.as_rgb(image) for image in unlabelled],
        )
