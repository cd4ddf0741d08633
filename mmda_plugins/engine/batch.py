"""From the data loader's streams to the batches that a model reads."""

from typing import Any, NamedTuple

import torch
from mmengine.model import BaseDataPreprocessor
from torch import Tensor, nn

from ..errors import InputError
from .attributes import replaced


class View(NamedTuple):
    images: Tensor  # (N, C, H, W)
    samples: list


class Batch(NamedTuple):
    """One stream's images as the student sees them. The unlabelled one also has the teacher's and any further views."""

    images: Tensor
    samples: list
    weak: View | None = None
    extra: dict[str, View] | None = None


class StreamPreprocessor(BaseDataPreprocessor):
    """Runs the network's own preprocessor on each stream, so that each has its own size and padding."""

    def __init__(self, plain: nn.Module, memory_format: torch.memory_format) -> None:
        super().__init__()
        self.plain, self.memory_format = plain, memory_format

    def settings(self, batch: dict, labelled: bool) -> dict[str, Any]:
        """The user's preprocessor's attributes that differ for this batch."""
        # A batch augmentation would resize the two views of the target apart, or mix unlabelled images.
        return {} if labelled else dict(batch_augments=None)

    def _view(self, stream: str, batch: dict, labelled: bool) -> View:
        with replaced(self.plain, **self.settings(batch, labelled)):
            made = self.plain(dict(inputs=batch['inputs'], data_samples=batch['data_samples']), True)
        for sample in made['data_samples']:
            sample.set_field(stream, 'stream', field_type='metainfo')
        return View(made['inputs'].contiguous(memory_format=self.memory_format), made['data_samples'])

    def forward(self, data: dict, training: bool = False) -> dict:
        if 'inputs' in data:
            if training:
                raise InputError("An adaptation model trains on a data set of type 'DomainStreams'.")
            return self.plain(data, training)
        batches = {}
        for stream, batch in data.items():
            weak = self._view(stream, batch['weak'], labelled=False) if 'weak' in batch else None
            extra = {name: self._view(stream, view, labelled=False) for name, view in batch.get('extra', {}).items()}
            batches[stream] = Batch(*self._view(stream, batch, labelled=weak is None), weak, extra)
        return dict(inputs=batches)
