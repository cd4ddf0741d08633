"""Finding the image that a label file, or an entry in one, is for."""

import functools
import json
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from ..errors import InputError
from .images import EXTENSIONS, list_folder
from .names import some
from .owned import MANIFEST, file_digest

UPLOAD_PREFIX = re.compile(r'^[0-9a-f]{8}[-_]+')  # which Label Studio puts before the name of an uploaded file


def _shared(one: Sequence[str], other: Sequence[str]) -> int:
    return len(os.path.commonprefix([list(one), list(other)]))  # type: ignore[arg-type]


def stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


class ImageIndex:
    """Images by their names without folder or extension.

    Args:
        suffix: what the images' names end in and their labels' do not, such as '_leftImg8bit'.
    """

    def __init__(self, paths: Iterable[str], suffix: str = '') -> None:
        self.paths = list(paths)
        self._named: dict[str, list[str]] = {}
        for path in self.paths:
            self._named.setdefault(stem(path).removesuffix(suffix).casefold(), []).append(path)

    def find(self, name: str, near: str) -> str | None:
        """The image called `name`. Of several, the one whose folders end, and then begin, most like those of `near`."""
        found = self._named.get(name.casefold()) or self._named.get(UPLOAD_PREFIX.sub('', name).casefold()) or []
        if len(found) < 2:
            return next(iter(found), None)
        folders = Path(near).parent.parts

        def likeness(path: str) -> tuple:
            own = Path(path).parent.parts
            same_file = os.path.basename(path) == os.path.basename(near)
            return _shared(own[::-1], folders[::-1]) + _shared(own, folders), -len(own), same_file, stem(path) == name

        best, second = sorted(found, key=likeness, reverse=True)[:2]
        if likeness(best) == likeness(second):
            raise InputError(f'{near} could be for any of {some(found)}.')
        return best


def images_in(folder: str) -> list[str]:
    return [os.path.join(folder, name) for name in list_folder(folder).ending(EXTENSIONS)]


def images_beside(folder: str) -> list[str]:
    """For a folder of labels alone: the images in the folder next to it that labelling tools put them in."""
    places = [os.path.join(os.path.dirname(folder), name) for name in ('images', 'JPEGImages')]
    return [path for place in places if os.path.isdir(place) for path in images_in(place)]


def unchanged(paths: Iterable[str]) -> list[str]:
    """Those label files that are still as `mmda pick` or `mmda predict` wrote them: a model's predictions."""

    @functools.cache
    def written(folder: Path) -> dict[Path, str]:
        try:
            return {
                folder / name: digest for name, digest in json.loads((folder / MANIFEST).read_bytes())['files'].items()
            }
        except (OSError, ValueError, KeyError):
            return written(folder.parent) if folder != folder.parent else {}

    return [
        path for path in paths if (digest := written(Path(path).parent).get(Path(path))) and digest == file_digest(path)
    ]


def label_sets(paths: Sequence[str], holds_labels: Callable[[str], bool]) -> list[tuple[str, str | None]]:
    """From what the user named, (labels, the folder of their images or None) pairs, as absolute paths.

    A folder without labels of its own, or one that follows a file, holds the images of the path before it.
    """
    found: list[tuple[str, str | None]] = []
    for given in paths:
        path = os.path.abspath(os.path.expanduser(given))
        if not os.path.exists(path):
            raise InputError(f'{given} is neither a file nor a folder.')
        if path.lower().endswith('.zip'):
            raise InputError(f'{given} is an archive: unpack it, and name the folder.')
        if path.lower().endswith(('.yaml', '.yml')):  # as Ultralytics' users name their data
            path = os.path.dirname(path)
        follows = found and not found[-1][1] and os.path.isdir(path)
        if follows and (os.path.isfile(found[-1][0]) or not holds_labels(path)):
            found[-1] = found[-1][0], path
        else:
            found.append((path, None))
    return found
