"""Where the tiles of a large image lie, and reading them as the config's loader would read images of that size."""

import copy
import ctypes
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
ORIGIN = re.compile(rf'_x(\d+)_y(\d+)_([0-9a-f]{{{ORIGIN_DIGITS}}})(?![0-9a-f])')


class Window(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def overlaps(self, other: 'Window') -> bool:
        across = min(self.right, other.right) > max(self.left, other.left)
        return across and min(self.bottom, other.bottom) > max(self.top, other.top)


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


def origin_of(path: str, size: Sequence[int]) -> tuple[str, Window] | None:
    """For a tile of this height and width: the start of its image's digest, and its place in that image.

    Labelling tools add to the ends of a name.
    """
    if not (found := ORIGIN.search(os.path.basename(path))):
        return None
    left, top = int(found[1]), int(found[2])
    return found[3], Window(left, top, left + size[1], top + size[0])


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

    def _open(self) -> None:
        import pyvips  # here, since few runs need it

        with tifffile.TiffFile(self.path) as tiff:
            page = tiff.pages.first
            if page.is_tiled and page.samplesperpixel > 1 and page.planarconfig == tifffile.PLANARCONFIG.SEPARATE:
                raise InputError(
                    f'{self.path} keeps each band in tiles of its own, which cannot be read by window. Save it with '
                    'its bands interleaved: gdal_translate -co TILED=YES -co INTERLEAVE=PIXEL'
                )
            self._has_alpha = any(page.extrasamples)  # which a loader multiplies in, unlike an infrared band
        if trim := getattr(ctypes.CDLL(None), 'malloc_trim', None):
            trim(0)  # glibc keeps what loading the checkpoint has freed, and the image's mask needs that room
        pyvips.cache_set_max(0)  # it would keep two rows of tiles from each time that a file was opened
        # A tile that cannot be decoded is only a warning to libvips, which would make it black.
        image = pyvips.Image.tiffload(self.path, fail_on='warning').autorot()
        self._image = image.colourspace('srgb') if image.interpretation in ('cmyk', 'lab', 'labq', 'labs') else image
        self._region = pyvips.Region.new(self._image)  # it needs no threads, whose heaps would grow

    def _fetch(self, window: Window) -> np.ndarray:
        """From a huge TIFF, with its own depth and channels."""
        import pyvips

        width, height = window.right - window.left, window.bottom - window.top
        try:
            with self._lock:
                if self._region is None:
                    self._open()
                content = self._region.fetch(window.left, window.top, width, height)
        except pyvips.Error as error:
            raise InputError(f'{self.path} is truncated or damaged ({" ".join(str(error).split())[:200]})') from error
        return np.frombuffer(content, pyvips.vimage.FORMAT_TO_TYPESTR[self._image.format]).reshape(height, width, -1)

    def save_window(self, window: Window, file: str) -> None:
        """Copy one part of a huge TIFF to a small one."""
        pixels = self._fetch(window)
        if (bands := pixels.shape[2]) == 1:
            tifffile.imwrite(file, pixels[..., 0])
            return
        photometric, colours = ('rgb', 3) if bands in (3, 4) else ('minisblack', 1)
        extra = ['unassalpha' if self._has_alpha else 'unspecified'] * (bands - colours)
        tifffile.imwrite(file, pixels, photometric=photometric, planarconfig='contig', extrasamples=extra)

    def read(self, window: Window) -> dict:
        """What the loader would give for a file of that window alone."""
        if self.loaded is None:
            with tempfile.NamedTemporaryFile(suffix='.tif') as file:
                self.save_window(window, file.name)
                return dict(self.loader(dict(img_path=file.name, img_id=0)), img_path=self.path)
        image = self.loaded['img'][window.slices].copy()
        others = copy.deepcopy({key: value for key, value in self.loaded.items() if key != 'img'})
        return dict(others, img=image, img_shape=image.shape[:2], ori_shape=image.shape[:2])
