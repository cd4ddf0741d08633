"""What each image and mask really holds, found by decoding it once."""

import copy
import hashlib
import io
import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from mmcv.transforms import BaseTransform, LoadImageFromFile
from PIL import Image

from .cache import cached, signature
from .images import MAX_PIXELS, huge_tiff_size, read_mask

EXIF_ORIENTATION, TIFF_BITS = 0x0112, 258
GRID = 128  # rows and columns on which an image's colours are counted
TOO_LARGE = f'has more than {MAX_PIXELS // 10**6} million pixels; cut it into tiles or shrink it'
PILLOW_ERRORS = (OSError, SyntaxError, ValueError, struct.error)


class ImageInfo(NamedTuple):
    """Either `problem` says why a file is unusable, or the other fields describe it, as its loader gives it."""

    problem: str = ''
    width: int = 0
    height: int = 0
    crc: int = 0  # of the file's bytes
    values: list[list[int]] | None = None  # of instances: [value, x1, y1, x2, y2] rows
    digest: str = ''  # of the pixels: the same for copies under any name, or in another lossless format
    channels: int = 0
    stored_bits: int = 8  # of a channel, in the file
    bits: int = 8  # and once loaded
    low: float = 0
    high: float = 0
    colours: int = 0  # on a grid of pixels
    grey: bool = False
    flat: float = 0  # of the pixels that are not of the commonest colour, the share that equal their left neighbour
    turned: bool = False  # whether EXIF asks for a quarter turn


def error_text(error: BaseException) -> str:
    return f'{type(error).__name__}: {" ".join(str(error).split())}'.rstrip(': ')


def is_blank(image: np.ndarray) -> bool:
    """Whether it is of one colour. Its first row settles that for most."""
    return bool((image[0] == image[0, 0]).all() and (image == image[0]).all())


def faithful(loader: BaseTransform) -> BaseTransform:
    """A copy of the loader that hides neither an image's depth nor an error."""
    loader = copy.copy(loader)
    if type(loader) is LoadImageFromFile:
        loader.to_float32 = loader.ignore_empty = False
    return loader


def _header(content: bytes) -> tuple[str, int, bool]:
    """The problem, stored bits and turn, as far as Pillow can tell. The loader has the last word on other kinds."""
    try:
        with Image.open(io.BytesIO(content)) as image:
            if image.width * image.height > MAX_PIXELS:
                return TOO_LARGE, 8, False
            if image.format in ('JPEG', 'MPO') and not content.rstrip(b'\0').endswith(b'\xff\xd9'):
                try:
                    image.load()  # OpenCV may fill in what is missing
                except PILLOW_ERRORS as error:
                    return f'is truncated ({error})', 8, False
            bits = 16 if image.mode.startswith('I') or image.format == 'PNG' and content[24] == 16 else 8
            if image.format == 'TIFF':
                bits = int(np.max(image.tag_v2.get(TIFF_BITS, 8)))
            has_exif = image.format != 'PNG' or b'eXIf' in content  # Pillow would decode a PNG to look for it
            return '', bits, has_exif and image.getexif().get(EXIF_ORIENTATION) in (5, 6, 7, 8)
    except Image.DecompressionBombError:
        return TOO_LARGE, 8, False
    except PILLOW_ERRORS:
        stored = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED) if content else None
        return '', 8 if stored is None else 8 * stored.itemsize, False


def _examine_image(path: str, loader: BaseTransform) -> ImageInfo:
    if huge_tiff_size(path):
        return ImageInfo(TOO_LARGE)
    content = Path(path).read_bytes() if os.path.isfile(path) else None  # a loader of one's own may not need a file
    problem, stored_bits, turned = _header(content) if content is not None else ('', 8, False)
    if problem:
        return ImageInfo(problem)
    try:
        image = np.atleast_3d(loader(dict(img_path=path))['img'])
    except Exception as error:  # whatever the user's loader raises
        if content is None:
            return ImageInfo('is missing' if not os.path.islink(path) else 'is a link that leads nowhere')
        if isinstance(error, KeyError):
            return ImageInfo(f"cannot be read by the config's loader, which needs more than an image's path: {error}")
        if stored_bits > 8:
            return ImageInfo(f"has {stored_bits} bits a channel, in a form that the config's loader cannot read")
        return ImageInfo(f'is truncated or is not an image ({error_text(error)})')
    height, width, channels = image.shape
    rows = image[:: -(-height // GRID)]
    grid = rows[:, :: -(-width // GRID)].astype(np.float64)
    _, first, counts = np.unique(grid @ 65536.0 ** -np.arange(channels), return_index=True, return_counts=True)
    return ImageInfo(
        width=width,
        height=height,
        crc=zlib.crc32(content or b''),
        digest=f'{width}x{hashlib.sha1(np.ascontiguousarray(image)).hexdigest()[:16]}',
        channels=channels,
        stored_bits=stored_bits,
        bits=8 * image.itemsize,
        low=float(image.min()),
        high=float(image.max()),
        colours=len(counts),
        grey=bool((grid == grid[..., :1]).all()),
        flat=1.0 if is_blank(image) else _flatness(rows, grid.reshape(-1, channels)[first[counts.argmax()]]),
        turned=turned,
    )


def _flatness(rows: np.ndarray, commonest: np.ndarray) -> float:
    """Below 1, which is kept for an image of one colour."""
    drawn, same = (rows[:, 1:] != commonest).any(2), (rows[:, 1:] == rows[:, :-1]).all(2)
    return min(round(float(same[drawn].sum() / max(drawn.sum(), 1)), 3), 0.999)


def _examine_mask(path: str, with_boxes: bool) -> ImageInfo:
    try:
        content = Path(path).read_bytes()
        if problem := _header(content)[0]:
            return ImageInfo(problem)
        mask = read_mask(path)
    except FileNotFoundError:
        return ImageInfo('is missing')
    except PILLOW_ERRORS as error:
        return ImageInfo(f'is truncated or is not an image ({error})')
    if mask.ndim > 2:
        return ImageInfo(f'has {mask.shape[2]} channels; a mask has one, holding class numbers')
    boxes = []
    for value in np.unique(mask).tolist() if with_boxes else ():
        left, top, width, height = cv2.boundingRect((mask == value).view(np.uint8))
        boxes.append([value, left, top, left + width, top + height])
    return ImageInfo('', mask.shape[1], mask.shape[0], zlib.crc32(content), boxes)


def examine(path: str, kind: str, loader: BaseTransform) -> ImageInfo:
    try:
        return _examine_image(path, loader) if kind == 'image' else _examine_mask(path, kind == 'instances')
    except OSError as error:
        return ImageInfo(f'cannot be read ({error.strerror})')


def image_infos(paths: Iterable[str], kind: str = 'image', loader: BaseTransform | None = None) -> Iterator[ImageInfo]:
    """What the file at each path holds, in order.

    Args:
        kind: 'image', 'mask', or 'instances' for a mask whose boxes are wanted.
        loader: the built step that reads images; by default a plain `LoadImageFromFile`.
    """
    loader, listed = faithful(loader or LoadImageFromFile()), list(paths)
    answers = cached(kind + signature([loader]), listed, lambda index: list(examine(listed[index], kind, loader)))
    return map(ImageInfo._make, answers)
