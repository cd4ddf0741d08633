"""What each image and mask really holds, found once by decoding it and cached by size and time of change."""

import contextlib
import itertools
import json
import os
import sqlite3
import struct
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from .images import MAX_PIXELS, read_image, read_mask

CHUNK = 256  # files in memory at a time
EXIF_ORIENTATION = 0x0112


class Facts(NamedTuple):
    """Either `problem` says why a file is unusable, or the other fields describe it."""

    problem: str = ''
    width: int = 0  # of the upright image
    height: int = 0
    crc: int = 0  # of the file's bytes
    values: list[list[int]] | None = None  # of a mask, [value, pixels] rows; of instances, [value, x1, y1, x2, y2]


def _boxes(instances: np.ndarray) -> list[list[int]]:
    boxes = []
    for value in np.unique(instances).tolist():
        left, top, width, height = cv2.boundingRect((instances == value).view(np.uint8))
        boxes.append([value, left, top, left + width, top + height])
    return boxes


def examine(path: str, kind: str) -> Facts:
    """Decode one file. `kind` is 'image', 'mask', 'red' for a mask stored in a red channel, or 'instances'."""
    too_large = Facts(f'has more than {MAX_PIXELS // 10**6} million pixels; cut it into tiles or shrink it')
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                return too_large
            if kind in ('mask', 'instances') and len(image.getbands()) > 1:
                return Facts(f'is {image.mode}; a mask has one channel, holding class numbers')
            if kind == 'red' and len(image.getbands()) < 3:
                return Facts(f'is {image.mode}, but this data set keeps its classes in a red channel')
            if kind == 'image' and image.format == 'TIFF' and image.mode in ('F', 'I'):
                return Facts('has 32 bits a pixel; save it with 8 or 16')
            image.load()
            width, height = image.size
            if kind == 'image' and image.getexif().get(EXIF_ORIENTATION) in (5, 6, 7, 8):
                height, width = read_image(path).shape[:2]  # the reader does not turn every format
    except Image.DecompressionBombError:
        return too_large
    except (OSError, SyntaxError, ValueError, struct.error) as error:
        return Facts(f'is truncated or is not an image ({error})')
    values = None
    if kind != 'image':
        mask = read_mask(path, red_channel=kind == 'red').astype(np.int32)
        values = _boxes(mask) if kind == 'instances' else np.stack(np.unique(mask, return_counts=True), 1).tolist()
    return Facts('', width, height, zlib.crc32(Path(path).read_bytes()), values)


def _open_cache() -> sqlite3.Connection:
    folder = Path(os.environ.get('XDG_CACHE_HOME') or Path.home() / '.cache') / 'mmda-plugins'
    try:
        folder.mkdir(parents=True, exist_ok=True)
        cache = sqlite3.connect(folder / 'files-1.sqlite', timeout=60)
        cache.execute('CREATE TABLE IF NOT EXISTS facts (key BLOB PRIMARY KEY, stamp TEXT, facts TEXT)')
    except (OSError, sqlite3.Error):  # a read-only home costs time, not the run
        cache = sqlite3.connect(':memory:')
        cache.execute('CREATE TABLE facts (key BLOB PRIMARY KEY, stamp TEXT, facts TEXT)')
    return cache


def facts_of(paths: Iterable[str], kind: str = 'image') -> Iterator[Facts]:
    """The facts of each path, in order and in flat memory."""
    paths = iter(paths)
    with contextlib.closing(_open_cache()) as cache, ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        while chunk := list(itertools.islice(paths, CHUNK)):
            found: dict[str, Facts] = {}
            unknown = {}
            for path in chunk:
                try:
                    status = os.stat(path)
                except OSError:
                    found[path] = Facts('is missing')
                    continue
                key, stamp = os.fsencode(f'{kind}:{os.path.abspath(path)}'), f'{status.st_size}:{status.st_mtime_ns}'
                row = cache.execute('SELECT facts FROM facts WHERE key = ? AND stamp = ?', (key, stamp)).fetchone()
                if row:
                    found[path] = Facts(*json.loads(row[0]))
                else:
                    unknown[path] = key, stamp
            found.update(zip(unknown, pool.map(examine, unknown, itertools.repeat(kind)), strict=True))
            rows = [(*unknown[path], json.dumps(found[path])) for path in unknown if not found[path].problem]
            with contextlib.suppress(sqlite3.OperationalError), cache:
                cache.executemany('REPLACE INTO facts VALUES (?, ?, ?)', rows)
            yield from (found[path] for path in chunk)
