"""For CVAT: the task's labels, and an archive in its format "COCO 1.0" or "Segmentation mask 1.1"."""

import contextlib
import json
import posixpath
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from ...data.atomic import atomic_path, write_atomic
from ...data.names import printable
from ..drawing import colour_of
from ..predictions import LabelMap
from ..wording import distinct
from .coco import coco_writer
from .common import Add, Entry

BACKGROUND = 'background'  # CVAT's masks always have this label, first and in black


def _write_labels(folder: Path, colours: dict[str, tuple[int, ...]]) -> None:
    labels = [dict(name=name, color=f'#{bytes(rgb).hex()}', type='any', attributes=[]) for name, rgb in colours.items()]
    write_atomic(folder / 'labels.json', json.dumps(labels, indent=1))


@contextlib.contextmanager
def _archive(folder: Path) -> Iterator[zipfile.ZipFile]:
    with atomic_path(folder / 'annotations.zip') as path, zipfile.ZipFile(path, 'w', zipfile.ZIP_DEFLATED) as archive:
        yield archive


@contextlib.contextmanager
def cvat_box_writer(folder: Path, classes: Sequence[str]) -> Iterator[Add]:
    """Categories count from 1, whatever the user's ids: CVAT reads the id 0 as no label."""
    names = distinct(classes)
    _write_labels(folder, {name: colour_of(label) for label, name in enumerate(names)})
    with (
        _archive(folder) as archive,
        archive.open('annotations/instances_default.json', 'w', force_zip64=True) as file,
        coco_writer(file, names, range(1, len(names) + 1)) as add,
    ):
        yield lambda entry, found: add(entry._replace(name=printable(entry.name)), found)


@contextlib.contextmanager
def cvat_mask_writer(folder: Path, classes: Sequence[str]) -> Iterator[Add]:
    # In labelmap.txt, ':' ends a name and '#' starts a comment.
    names = distinct([' '.join(name.replace(':', ' ').split()).lstrip('#') for name in classes])
    colours = {BACKGROUND: (0, 0, 0), **{name: colour_of(k) for k, name in enumerate(names) if name != BACKGROUND}}
    table = np.array([colours[name][::-1] for name in (*names, BACKGROUND)], np.uint8)
    stems: dict[str, None] = {}
    _write_labels(folder, colours)

    def add(entry: Entry, found: LabelMap) -> None:
        # CVAT finds an image by its stem alone, so of two that share one it can be given only the first.
        if (stem := posixpath.splitext(printable(entry.name))[0]) not in stems:
            stems[stem] = None
            archive.writestr(f'SegmentationClass/{stem}.png', cv2.imencode('.png', table[found.labels])[1].tobytes())

    with _archive(folder) as archive:
        yield add
        archive.writestr('ImageSets/Segmentation/default.txt', ''.join(f'{stem}\n' for stem in stems))
        archive.writestr('labelmap.txt', ''.join(f'{name}:{r},{g},{b}::\n' for name, (r, g, b) in colours.items()))
