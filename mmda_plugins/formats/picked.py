"""The folders of `mmda pick` and `mmda predict`, which hold a model's predictions until someone corrects them."""

import functools
import os
from collections.abc import Iterable
from pathlib import Path

from ..data import journal
from ..data.owned import MANIFEST, file_digest
from ..data.paths import lies_in
from .base import Context, load_json, reading

ANNOTATIONS, LABELS, IMAGES, CVAT, LABEL_STUDIO, CHOSEN = OUTPUTS = (
    'annotations.json',
    'labels',
    'images',
    'cvat',
    'label-studio',
    'chosen_classes.json',  # the model's names of the classes that were predicted, if not all were
)


def _written(folder: Path) -> dict[Path, set[str]]:
    """The digests that each file was written with, even by a command that was killed; nothing for any other folder."""
    try:
        files = {name: {digest} for name, digest in load_json(str(folder / MANIFEST))['files'].items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}
    files.update(journal.read(folder))
    is_picked = any(Path(name).parts[0] in (ANNOTATIONS, LABELS) for name in files)
    return {folder / name: digest for name, digest in files.items()} if is_picked else {}


def folder_of(path: str | Path) -> Path | None:
    """The one that `path` is, or lies in."""
    return next((folder for folder in (Path(path), *Path(path).parents) if _written(folder)), None)


def classes_shown(path: str, context: Context) -> frozenset[int] | None:
    """The classes that whoever corrects the predictions was shown, if `path` lies in such a folder."""
    for folder in context.picked:
        if lies_in(path, folder):
            file = str(folder / CHOSEN)
            with reading(file, 'a list of classes'):
                return context.listed(load_json(file) if os.path.isfile(file) else context.names.classes)
    return None


def unchanged(paths: Iterable[str]) -> set[str]:
    """Those files that are still as one of the two commands wrote them."""

    @functools.cache
    def digests(folder: Path) -> dict[Path, set[str]]:
        return _written(folder) or (digests(folder.parent) if folder != folder.parent else {})

    return {
        path for path in paths if (known := digests(Path(path).parent).get(Path(path))) and file_digest(path) in known
    }
