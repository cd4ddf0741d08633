"""`--tile`: cutting the target into files of that size, for training, picking and the report's pictures."""

import hashlib
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import tifffile
from mmcv.transforms import BaseTransform, LoadImageFromFile

from ..data.atomic import atomic_path
from ..data.cache import file_digests
from ..data.derived import derived_folder
from ..data.image_info import faithful, is_blank
from ..data.images import TIFFS, list_folder, write_image
from ..data.names import counted
from ..data.terminal import progress
from ..data.tiles import Frame, Window, tile_stem, windows
from ..data.workers import prefetched
from ..errors import InputError
from .target import Target, TargetImage
from .user_config import UserConfig

MOST_PIXELS = 2**32  # in all tiles together, which is about 8 GB of PNG files
TILES = '-tiles'  # how the name of a folder of them ends
NAME_BYTES = 160  # of an image's name that its tiles keep, since a file's name may have only 255


def _chosen_windows(images: Sequence[TargetImage], side: int, most: int) -> tuple[list[list[Window]], int]:
    """For each image, its part of a random sample of all tiles; and how many there are in all."""
    counts = np.array([len(windows(image.size, side, overlap=0)) for image in images])
    drawn = np.sort(np.random.default_rng(0).choice(counts.sum(), min(most, counts.sum()), replace=False))
    starts = counts.cumsum() - counts
    chosen = []
    for image, start, numbers in zip(images, starts, np.split(drawn, drawn.searchsorted(starts[1:])), strict=True):
        own = windows(image.size, side, overlap=0) if len(numbers) else []
        chosen.append([own[number - start] for number in numbers])
    return chosen, int(counts.sum())


def _save(pixels: np.ndarray, stem: str, as_tiff: bool) -> str:
    """As a PNG, unless that cannot hold them."""
    fits_png = pixels.dtype in (np.uint8, np.uint16) and np.atleast_3d(pixels).shape[2] in (1, 3, 4)
    if fits_png and not as_tiff:
        write_image(f'{stem}.png', pixels)
        return f'{stem}.png'
    with atomic_path(f'{stem}.tif') as partial:
        tifffile.imwrite(partial, pixels, photometric='minisblack', planarconfig='contig' if pixels.ndim > 2 else None)
    return f'{stem}.tif'


def _cut(path: str, stems: dict[Window, str], loader: BaseTransform) -> None:
    """A tile of one colour, as beyond the edge of a survey, is not written."""
    frame, is_checked = Frame(path, loader), False
    as_tiff = type(loader) is not LoadImageFromFile and path.lower().endswith(TIFFS)  # it may read nothing else
    for window, stem in stems.items():
        pixels = frame.read(window)['img']
        if is_blank(pixels):
            continue
        is_bytes = pixels.dtype.kind == 'f' and not as_tiff and np.array_equal(pixels, pixels.astype(np.uint8))
        file = _save(pixels.astype(np.uint8) if is_bytes else pixels, stem, as_tiff)
        if not is_checked and not _reads_back(loader, file, pixels):
            raise InputError(
                f"The config's {type(loader).__name__} reads a tile of {path} otherwise than that part of the image, "
                'so --tile cannot cut it. Cut the images with a tool of your own, and name those as the target.'
            )
        is_checked = True


def _reads_back(loader: BaseTransform, file: str, pixels: np.ndarray) -> bool:
    try:
        return np.array_equal(loader(dict(img_path=file, img_id=0))['img'], pixels)
    except Exception:  # whatever the user's loader raises
        return False


def cut_tiles(target: Target, user_config: UserConfig, most: int | None = None) -> Target:
    """The target as tiles, which are written below its `frames`; or itself, if the command asks for none.

    Args:
        most: how many are needed. Of more, or of more than `MOST_PIXELS`, a random sample is cut.
    """
    if not (side := user_config.usage.tile):
        return target
    loader = faithful(user_config.image_loader())
    images, most = target.images, min(most or MOST_PIXELS, MOST_PIXELS // side**2)
    chosen, total = _chosen_windows(images, side, most)
    cut = [pair for pair in zip(images, chosen, strict=True) if pair[1]]
    digests = file_digests([image.path for image, _ in cut])
    stems = [
        {window: tile_stem(image.flat_stem(NAME_BYTES), window, digest) for window in own}
        for (image, own), digest in zip(cut, digests, strict=True)
    ]
    key = hashlib.sha256(repr((stems, user_config.inference_pipeline()[0])).encode()).hexdigest()[:12]
    derived = derived_folder(target.frames.absolute() / f'{key}{TILES}')
    folder = derived.path / 'tiles'
    # Copies of one file under one name have the same tiles.
    jobs = {next(iter(own.values())): (image, own) for (image, _), own in zip(cut, stems, strict=True)}.values()

    def write(job: tuple[TargetImage, dict[Window, str]]) -> None:
        _cut(job[0].path, {window: str(folder / stem) for window, stem in job[1].items()}, loader)

    if not (derived.complete and folder.is_dir()):
        with derived.writing('*'):
            list(progress(prefetched(write, jobs), 'Cutting tiles', len(jobs)))
    files = {os.path.splitext(name)[0]: name for name in (list_folder(folder).files if folder.is_dir() else ())}
    tiles = sorted(itertools.chain(*(_tiles_of(image, own, files, folder) for image, own in jobs)))
    if not tiles:
        raise InputError(f'Every tile of {side} pixels that was cut from the target is blank.')
    which = f'a random {most:,} of their {total:,}' if most < total else f'their {total:,}'
    note = f'The images are read in tiles of {side} pixels: {which}'
    if blank := sum(len(own) for _, own in jobs) - len(tiles):
        note += f', less {counted(blank, "blank one")}'
    return Target(
        tiles,
        [*target.notes, f'{note}. From here on, an unlabelled image is a tile.'],
        [str(folder)],
        [],
        target.frames,
    )


def _tiles_of(
    image: TargetImage, stems: dict[Window, str], files: dict[str, str], folder: Path
) -> Iterator[TargetImage]:
    for window, stem in stems.items():
        if stem in files:
            size = window.bottom - window.top, window.right - window.left
            yield TargetImage(str(folder / files[stem]), files[stem], image.folder, size)
