"""Where the tiles of a large image lie, and reading them as the config's loader would read images of that size."""

import copy
import itertools
import math
import os
import re
import tempfile
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tifffile
from mmcv.transforms import BaseTransform

from ..errors import InputError
from .images import huge_tiff_size

OVERLAP = 0.2  # of a tile's side, at least, when predicting: an object up to that size is whole in some tile
ORIGIN_DIGITS = 12  # of the SHA-256 of an image's file, in the names of its tiles
ORIGIN = re.compile(rf'_x\d+_y\d+_([0-9a-f]{{{ORIGIN_DIGITS}}})(?![0-9a-f])')


class Window(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)


def _spans(length: int, side: int, overlap: float) -> list[tuple[int, int]]:
    if length <= side:
        return [(0, length)]
    count = 1 + math.ceil((length - side) / (side - int(overlap * side)))
    return [(start, start + side) for start in np.linspace(0, length - side, count).round().astype(int).tolist()]


def windows(size: Sequence[int], side: int, overlap: float = OVERLAP) -> list[Window]:
    """The fewest evenly spaced squares that cover an image of this height and width, row by row."""
    rows, columns = (_spans(length, side, overlap) for length in size)
    return [Window(left, top, right, bottom) for (top, bottom), (left, right) in itertools.product(rows, columns)]


def tile_stem(stem: str, window: Window, digest: str) -> str:
    """A tile's name says which file it is from, so that a model that learns its labels is never scored on that file."""
    return f'{stem}_x{window.left}_y{window.top}_{digest[:ORIGIN_DIGITS]}'


def origin_in(path: str) -> str | None:
    """The first digits of the digest of the file that a tile was cut from. Labelling tools add to a name's ends."""
    found = ORIGIN.findall(os.path.basename(path))
    return found[0] if found else None


class Frame:
    """An image to take windows from. It is loaded once, unless it is a TIFF too large for that.

    Attributes:
        size: its height and width.
    """

    def __init__(self, path: str, loader: BaseTransform) -> None:
        self.path, self.loader, self.loaded = path, loader, None
        if size := huge_tiff_size(path):
            self.size, self._lock = size, threading.Lock()
            self._region: Any = None
        else:
            self.loaded = loader(dict(img_path=path, img_id=0))
            self.size = self.loaded['img'].shape[:2]

    def _fetch(self, window: Window) -> np.ndarray:
        """From a huge TIFF, with its own depth and channels. A region needs no threads, whose heaps would grow."""
        import pyvips  # here, since few runs need it

        width, height = window.right - window.left, window.bottom - window.top
        try:
            with self._lock:
                if self._region is None:
                    # A tile that cannot be decoded is only a warning to libvips, which would make it black.
                    self._tiff = pyvips.Image.tiffload(self.path, fail_on='warning', revalidate=True)
                    if self._tiff.interpretation in ('cmyk', 'lab', 'labq', 'labs'):
                        self._tiff = self._tiff.colourspace('srgb')
                    self._region = pyvips.Region.new(self._tiff)
                content = self._region.fetch(window.left, window.top, width, height)
        except pyvips.Error as error:
            raise InputError(f'{self.path} is truncated or damaged ({" ".join(str(error).split())[:200]})') from error
        return np.frombuffer(content, pyvips.vimage.FORMAT_TO_TYPESTR[self._tiff.format]).reshape(height, width, -1)

    def save_window(self, window: Window, file: str) -> None:
        """Copy one part of a huge TIFF to a small one."""
        pixels = self._fetch(window)
        if pixels.shape[2] == 1:
            tifffile.imwrite(file, pixels[..., 0])
        else:
            photometric = 'rgb' if pixels.shape[2] in (3, 4) else 'minisblack'
            tifffile.imwrite(file, pixels, photometric=photometric, planarconfig='contig')

    def read(self, window: Window) -> dict:
        """What the loader would give for a file of that window alone."""
        if self.loaded is None:
            with tempfile.NamedTemporaryFile(suffix='.tif') as file:
                self.save_window(window, file.name)
                return dict(self.loader(dict(img_path=file.name, img_id=0)), img_path=self.path)
        image = self.loaded['img'][window.slices].copy()
        others = copy.deepcopy({key: value for key, value in self.loaded.items() if key != 'img'})
        return dict(others, img=image, img_shape=image.shape[:2], ori_shape=image.shape[:2])
