"""A few fixed target images, for watching a model without labels."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from ..data.streams import collate_streams
from ..errors import InputError
from .model import unwrapped


def probe_batches(runner: Any, images: int) -> Iterator[dict]:
    """The same preprocessed target images at every call and on every rank, one batch each."""
    streams = runner.train_dataloader.dataset
    if 'target' not in streams.streams:
        raise InputError('Watching target images needs a `target` in DomainStreams.')
    model = unwrapped(runner)
    for position in range(min(images, len(streams.streams['target']))):
        yield model.data_preprocessor(collate_streams([[('target', streams.draw('target', 0, position))]]), True)


@contextlib.contextmanager
def watching(model: Any) -> Iterator[None]:
    """Look at the model without changing it: no gradients, no dropout and no BatchNorm updates."""
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        model.train()
