"""The one way that results reach the disk: a file appears whole or not at all."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from ..errors import InputError
from . import journal


@contextlib.contextmanager
def atomic_path(path: str | Path, writer: int = 0) -> Iterator[Path]:
    """Yield a hidden name beside `path` to write to, and move that file into place once it is on the disk.

    The name is fixed, so the leftover of a killed writer is reused rather than piling up. Processes that may write one
    file at once each give their own number as `writer`. In an owned folder the file is entered in the journal first,
    and never takes the place of one that someone else wrote.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f'.{path.name}.partial{writer or ""}')
    try:
        yield partial
        with open(partial, 'rb+') as file:
            os.fsync(file.fileno())
        journal.note(path, partial)
        if journal.is_foreign(path):
            raise InputError(f'{path} was not written by mmda, or was changed since. Move it away, and try again.')
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomic(path: str | Path, content: str | bytes) -> None:
    with atomic_path(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
