"""A sheet for judging a translation by eye."""

from collections.abc import Mapping
from pathlib import Path

from ..data.images import read_image, write_image
from ..data.pictures import sheet, spread


def write_preview(path: Path, images: Mapping[str, str], folder: Path, references: Mapping[str, str]) -> None:
    names = spread(list(images), 6)
    write_image(
        path,
        sheet(
            {
                'original': [read_image(images[name]) for name in names],
                'translated': [read_image(folder / name) for name in names],
                'other domain': [read_image(path) for path in spread(list(references.values()), len(names))],
            }
        ),
    )
