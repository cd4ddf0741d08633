"""What the writers share."""

import contextlib
import json
import math
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

from ..data.images import MAX_PIXELS
from .predictions import Boxes, LabelMap


class Entry(NamedTuple):
    """What one image is called in the files."""

    name: str  # relative to the images' folder
    stem: str  # of its mask; no two images share one
    served: str  # relative to the folder that Label Studio serves


Colour = tuple[int, ...]  # red, green, blue
Add = Callable[[Entry, Any], None]  # takes an image's entry and its prediction


class Writers(NamedTuple):
    own: contextlib.AbstractContextManager[Add]  # of the labels, as the user's toolbox reads them
    for_tools: list[contextlib.AbstractContextManager[Add]]  # of the same again, for labelling tools to import


def is_huge(found: Boxes | LabelMap) -> bool:
    """Whether it is too large for labelling tools. It then goes to one writer alone, which may use it up."""
    return math.prod(found.size) > MAX_PIXELS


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
