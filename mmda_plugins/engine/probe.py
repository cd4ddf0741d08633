"""A few fixed target images, for watching a model without labels."""

import contextlib
from collections.abc import Iterator

import torch
from mmengine.runner import Runner

from ..data.streams import Stream, collate_streams
from ..errors import InputError
from .batch import View
from .model import TeacherStudent, unwrapped


def weak_views(model: TeacherStudent, target: Stream, images: int) -> Iterator[View]:
    for position in range(min(images, len(target.dataset))):
        batch = collate_streams([[('target', target.draw(0, position))]])
        yield model.data_preprocessor(batch, True)['inputs']['target'].weak


def probe_views(runner: Runner, images: int) -> Iterator[View]:
    """The same weak views of target images at every call and on every rank, one batch each."""
    streams = runner.train_dataloader.dataset
    if 'target' not in streams.streams:
        raise InputError('Watching target images needs a `target` in DomainStreams.')
    return weak_views(unwrapped(runner), streams.streams['target'], images)


@contextlib.contextmanager
def watching(model: TeacherStudent) -> Iterator[None]:
    """Look at the model without changing it: no gradients, no dropout and no BatchNorm updates."""
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        model.train()
