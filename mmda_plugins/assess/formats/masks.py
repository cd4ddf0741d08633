"""A segmentor's labels as PNG files, numbered as the source's are."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ...data.images import write_image
from ..predictions import LabelMap
from .common import Add, Entry

IGNORE = 255


@contextlib.contextmanager
def mask_writer(folder: Path, stored_values: Sequence[int]) -> Iterator[Add]:
    table = np.array([*stored_values, IGNORE], np.uint8 if max(stored_values) <= 255 else np.uint16)

    def add(entry: Entry, found: LabelMap) -> None:
        write_image(folder / f'{entry.stem}.png', table[found.labels])

    yield add
