"""Finding, reading and writing images, by one rule for training, translating and labelling."""

import os
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from ..errors import InputError
from .atomic import write_atomic

EXTENSIONS = ('.jpg', '.jpeg', '.jfif', '.png', '.bmp', '.tif', '.tiff', '.webp', '.ppm', '.pgm')
MAX_PIXELS = 80_000_000


def list_images(folder: str | Path) -> list[str]:
    """Sorted paths, relative to `folder`, of the images in it and below it. Hidden files and folders are skipped."""
    folder = os.path.abspath(folder)
    if not os.path.isdir(folder):
        raise InputError(f'{folder} is not a folder.')
    found, seen = [], set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen:  # a link back to a folder that was already listed
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(('.', '__MACOSX', '@eaDir')))
        prefix = os.path.join(parent[len(folder) :].lstrip(os.sep), '')
        found += [prefix + name for name in files if name.lower().endswith(EXTENSIONS) and not name.startswith('.')]
    if not found:
        raise InputError(f'{folder} holds no images (looked for {" ".join(EXTENSIONS)}, in subfolders too).')
    return sorted(found)


def read_image(path: str | Path) -> np.ndarray:
    """An upright 8-bit BGR image: EXIF rotation applied, grey repeated, alpha dropped, 16 bits cut to the top 8.

    This is what the toolboxes' `LoadImageFromFile` gives, so a model is adapted on the pixels it will later be given.
    """
    image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    if image is None:
        raise InputError(f'{path} cannot be read as an image.')
    return image


def read_mask(path: str | Path, red_channel: bool = False) -> np.ndarray:
    """A mask's stored values at their full depth; for a palette image, the indices."""
    if red_channel:
        return cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)[..., 2]
    with Image.open(path) as mask:
        return np.array(mask)


def write_image(path: str | Path, image: np.ndarray) -> None:
    """Write a BGR or one-channel image atomically, in the format that its extension names."""
    extension = Path(path).suffix.lower().replace('.jfif', '.jpg').replace('.pgm', '.pnm')
    write_atomic(path, cv2.imencode(extension, image)[1].tobytes())
