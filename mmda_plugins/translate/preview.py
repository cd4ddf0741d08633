"""A sheet for judging a translation by eye."""

import hashlib
import itertools
import os
from collections.abc import Mapping
from pathlib import Path

import cv2

from ..data.atomic import write_atomic
from ..data.images import read_image
from ..data.pictures import sheet, spread

START = b'\xff\xd8\xff\xfe\x00\x22'  # a JPEG's first marker, and that of a comment of 32 bytes


def _signed(body: bytes) -> bytes:
    """A JPEG whose comment is the digest of the rest. The sheet lies beside the set, where no manifest covers it."""
    return START + hashlib.sha256(body).digest() + body


def is_preview(path: Path) -> bool:
    """Whether the file is a sheet of ours, and unchanged."""
    content = path.read_bytes() if path.is_file() else b''
    return content == _signed(content[len(START) + 32 :])


def write_preview(images: Mapping[str, str], folder: Path, references: Mapping[str, str]) -> Path:
    """Write the sheet beside `folder`, under the first name that is not taken by a file of someone else's."""
    folder = Path(os.path.abspath(folder))
    paths = (
        folder.with_name(f'{folder.name}_preview{number if number > 1 else ""}.jpg') for number in itertools.count(1)
    )
    path = next(path for path in paths if not os.path.lexists(path) or is_preview(path))
    names = spread(list(images), 6)
    rows = {
        'original': [read_image(images[name]) for name in names],
        'translated': [read_image(folder / name) for name in names],
        'other domain': [read_image(other) for other in spread(list(references.values()), len(names))],
    }
    write_atomic(path, _signed(cv2.imencode('.jpg', sheet(rows))[1].tobytes()[2:]))
    return path
