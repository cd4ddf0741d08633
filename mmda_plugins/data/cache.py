"""Remembering what was found in files, until their size or time of change differs.

Each folder has a cache file of its own, which is replaced whole. So nothing is locked, and a file that is
damaged, or lost to another writer, costs only the time to look again.
"""

import contextlib
import gzip
import hashlib
import json
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from .atomic import write_atomic
from .journal import file_digest
from .workers import WORKERS

VERSION = 2
CHUNK = 256  # files that are handed to the threads at a time


def stamp(path: str) -> str:
    """Empty for a file that is not there."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ''
    return f'{status.st_size}:{status.st_mtime_ns}'


def source_stamp(instance: Any) -> str:
    """Of the file that defines an object's class, which its user may edit."""
    return stamp(getattr(sys.modules.get(type(instance).__module__), '__file__', None) or '')


def signature(transforms: Iterable[Any]) -> str:
    """Of built transforms: their settings, and the state of the files that define them."""
    return re.sub(
        r' at 0x\w+',
        '',
        repr([(type(transform), vars(transform), source_stamp(transform)) for transform in transforms]),
    )


def cache_folder() -> Path:
    return Path(os.environ.get('XDG_CACHE_HOME') or os.path.expanduser('~/.cache')) / 'mmda-plugins'


def _file(question: str, folder: str) -> Path:
    name = hashlib.sha256(os.fsencode(f'{question}:{os.path.abspath(folder)}')).hexdigest()[:32]
    return cache_folder() / f'files-{VERSION}' / f'{name}.json.gz'


def _read(file: Path) -> dict[str, Any]:
    try:
        return json.loads(gzip.decompress(file.read_bytes()))
    except (OSError, EOFError, ValueError, zlib.error):
        return {}


def _write(file: Path, content: dict) -> None:
    with contextlib.suppress(OSError):  # a read-only home costs time, not the run
        write_atomic(file, gzip.compress(json.dumps(content).encode(), 1))


def remembered(question: str, state: str, answer: Callable[[], Any]) -> Any:
    """`answer()`, a JSON value, as it was last given in this folder if `state` is the same. None is not kept."""
    if (known := _read(file := _file(question, '.'))).get('state') == state:
        return known['answer']
    if (found := answer()) is not None:
        _write(file, dict(state=state, answer=found))
    return found


def cached(
    question: str, paths: Sequence[str], answer: Callable[[int], list], stamps: Sequence[str] | None = None
) -> list[list]:
    """`answer(index)` for each path: a list of JSON values, of which the first is a problem, or '' for none.

    Answers with a problem are not kept, nor those whose stamp is empty. By default the stamps are the files' own.
    """
    stamps = [stamp(path) for path in paths] if stamps is None else stamps
    folders: dict[str, list[tuple[int, str]]] = {}
    for index, path in enumerate(paths):
        folder, _, name = path.rpartition(os.sep)
        folders.setdefault(folder, []).append((index, name))
    answers: list[list] = [[]] * len(paths)
    with ThreadPoolExecutor(WORKERS) as pool:
        for folder, members in folders.items():
            known, unknown, news = _read(file := _file(question, folder)), [], {}
            for index, name in members:
                if (entry := known.get(name)) and entry[0] == stamps[index]:
                    answers[index] = entry[1]
                else:
                    unknown.append((index, name))
            try:
                for start in range(0, len(unknown), CHUNK):
                    chunk = dict(unknown[start : start + CHUNK])
                    for index, found in zip(chunk, pool.map(answer, chunk), strict=True):
                        answers[index] = found
                        if stamps[index] and not found[0]:
                            news[chunk[index]] = [stamps[index], found]
            finally:  # an interrupted look keeps what it has seen
                if news:
                    _write(file, known | news)
    return answers


def file_digests(paths: Sequence[str]) -> list[str]:
    """The SHA-256 of each file."""
    return [digest for _, digest in cached('sha256', paths, lambda index: ['', file_digest(paths[index])])]
