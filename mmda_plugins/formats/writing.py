"""What the writers share."""

import contextlib
import json
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple, Protocol

import numpy as np


class Entry(NamedTuple):
    """What one image is called in the files."""

    name: str  # relative to the images' folder
    stem: str  # of its mask; no two images share one
    served: str  # relative to the folder that Label Studio serves


class FoundBoxes(Protocol):
    """A detector's prediction for one image."""

    size: tuple[int, int]  # height, width
    boxes: np.ndarray  # (D, 4): left, top, right, bottom
    scores: np.ndarray
    labels: np.ndarray
    masks: np.ndarray | None  # (D, H, W)


class FoundPixels(Protocol):
    """A segmentor's. An output that no class is named for has the number after the last."""

    labels: np.ndarray  # (H, W)


Colour = tuple[int, ...]  # red, green, blue
Add = Callable[[Entry, Any], None]  # takes an image's entry and its prediction


@contextlib.contextmanager
def json_array(file: IO[bytes]) -> Iterator[Callable[[Any], None]]:
    """Write a JSON array item by item, one a line."""
    separator = b'\n'

    def append(item: Any) -> None:
        nonlocal separator
        file.write(separator + json.dumps(item).encode())
        separator = b',\n'

    file.write(b'[')
    yield append
    file.write(b'\n]')
