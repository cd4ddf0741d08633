"""The paths that a user names."""

import os
from collections.abc import Sequence
from pathlib import Path, PurePath

PathLike = str | os.PathLike


def absolute(path: PathLike) -> str:
    """With `~` expanded. A URL stays as it is."""
    return str(path) if '://' in str(path) else os.path.abspath(os.path.expanduser(path))


def all_absolute(paths: PathLike | Sequence[PathLike] | None) -> list[str]:
    return [absolute(path) for path in ([paths] if isinstance(paths, PathLike) else paths or ())]


def lies_in(path: str | Path, folder: str | Path) -> bool:
    """Whether `path` is `folder` or below it, through whatever links."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def short_names(paths: Sequence[str]) -> list[str]:
    """The fewest last parts of the paths that tell them apart."""
    parts = [PurePath(path.lstrip('/')).parts for path in paths]
    for depth in range(1, max(map(len, parts)) + 1):
        names = ['/'.join(one[-depth:]) for one in parts]
        if len(set(names)) == len(names):
            return names
    return ['/'.join(one) for one in parts]
