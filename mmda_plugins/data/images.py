"""Finding, reading and writing images, by one rule for training, translating and labelling."""

import contextlib
import json
import os
import re
import struct
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from tifffile import TiffFile

from ..errors import InputError
from .atomic import write_atomic
from .owned import LOCK, MANIFEST

EXTENSIONS = ('.jpg', '.jpeg', '.jfif', '.png', '.bmp', '.tif', '.tiff', '.webp', '.ppm', '.pgm')
TIFFS = ('.tif', '.tiff')
MAX_PIXELS = 80_000_000
FOR_TOOLS = ('cvat', 'label-studio')  # beside predictions that mmda wrote: the same again, for those tools to import
HIDDEN_FOLDERS = ('.', '__MACOSX', '@eaDir')  # how their names start


@dataclass
class Listing:
    """What lies in and below a folder, by sorted relative paths."""

    files: list[str] = field(default_factory=list)
    ours: list[str] = field(default_factory=list)  # folders and previews that mmda wrote, which are not entered
    unreadable: list[str] = field(default_factory=list)  # folders
    hidden: list[str] = field(default_factory=list)  # files, and folders, which are not entered
    repeated: list[str] = field(default_factory=list)  # links to a folder that is listed already, or lies above

    def ending(self, extensions: str | tuple[str, ...]) -> list[str]:
        return [name for name in self.files if name.lower().endswith(extensions)]


def _is_ours(folder: str, files: list[str]) -> bool:
    """Whether the folder has the manifest of a derived folder, or the record of a run."""
    if 'run.json' in files:
        with contextlib.suppress(OSError, ValueError, TypeError):
            if 'request' in json.loads(Path(folder, 'run.json').read_bytes()):
                return True
    return MANIFEST in files


def list_folder(folder: str | Path) -> Listing:
    folder = os.path.abspath(folder)
    if not os.path.isdir(folder):
        raise InputError(f'{folder} is not a folder.')
    found, seen = Listing(), set()
    for parent, folders, files in os.walk(
        folder, followlinks=True, onerror=lambda error: found.unreadable.append(os.path.relpath(error.filename, folder))
    ):
        real, below = os.path.realpath(parent), parent[len(folder) :].lstrip(os.sep)
        # A link may lead back to a folder that was already listed, or above the one that was asked for.
        if real in seen or Path(os.path.realpath(folder)).parent.is_relative_to(real) and below:
            found.repeated.append(below)
            folders.clear()
        elif below and _is_ours(parent, files):
            found.ours.append(below)
            folders.clear()
        else:
            seen.add(real)
            prefix = os.path.join(below, '')
            hidden = [name for name in folders if name.startswith(HIDDEN_FOLDERS)]
            for_tools = [name for name in folders if MANIFEST in files and name in FOR_TOOLS]
            folders[:] = sorted(set(folders) - {*hidden, *for_tools})
            hidden += [name for name in files if name.startswith('.') and name not in (MANIFEST, LOCK)]
            found.hidden += [prefix + name for name in sorted(hidden)]
            found.ours += [prefix + name for name in sorted(for_tools)]
            found.files += [prefix + name for name in files if not name.startswith('.')]
    previews = (
        {name for name in found.files if re.split(r'_preview\d*\.jpg$', name)[0] in found.ours} if found.ours else set()
    )
    found.files = sorted(name for name in found.files if name not in previews)
    found.ours += sorted(previews)
    return found


def list_images(folder: str | Path) -> list[str]:
    """Sorted paths, relative to `folder`, of the images in it and below it, without those that mmda wrote there."""
    if not (found := list_folder(folder).ending(EXTENSIONS)):
        raise InputError(
            f'{os.path.abspath(folder)} holds no images (looked for {" ".join(EXTENSIONS)}, in subfolders too).'
        )
    return found


def huge_tiff_size(path: str) -> tuple[int, int] | None:
    """The upright height and width of a TIFF with more than `MAX_PIXELS`, from its header. None for any other file."""
    if path.lower().endswith(TIFFS):
        with contextlib.suppress(OSError, ValueError, LookupError, struct.error), TiffFile(path) as tiff:
            if (page := tiff.pages.first).imagelength * page.imagewidth > MAX_PIXELS:
                is_turned = page.tags.valueof('Orientation', 1) > 4
                return (page.imagewidth, page.imagelength) if is_turned else (page.imagelength, page.imagewidth)
    return None


def read_image(path: str | Path) -> np.ndarray:
    """An upright 8-bit BGR image: EXIF rotation applied, grey repeated, alpha dropped, 16 bits cut to the top 8.

    This is what the toolboxes' `LoadImageFromFile` gives, so a model is adapted on the pixels it will later be given.
    """
    image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    if image is None:
        raise InputError(f'{path} cannot be read as an image.')
    return image


def read_mask(path: str | Path) -> np.ndarray:
    """A mask's stored values at their full depth; for a palette image, the indices."""
    with Image.open(path) as mask:
        return np.array(mask)


def write_image(path: str | Path, image: np.ndarray) -> None:
    """Write a BGR or one-channel image atomically, in the format that its extension names."""
    extension = Path(path).suffix.lower().replace('.jfif', '.jpg').replace('.pgm', '.pnm')
    write_atomic(path, cv2.imencode(extension, image)[1].tobytes())
