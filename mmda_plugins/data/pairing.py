"""Finding the image that a label file, or an entry in one, is for."""

import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..errors import InputError
from .images import EXTENSIONS, list_folder
from .names import some
from .owned import file_digest

UPLOAD_PREFIX = re.compile(r'^[0-9a-f]{8}[-_]+')  # which Label Studio puts before the name of an uploaded file


def _shared(one: Sequence[str], other: Sequence[str]) -> int:
    return len(os.path.commonprefix([list(one), list(other)]))  # type: ignore[arg-type]


def stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def _key(name: str) -> str:
    return unicodedata.normalize('NFC', name).casefold()  # macOS stores an accent apart from its letter


def _as_uploaded(name: str) -> str:
    """What Label Studio keeps of a file's name."""
    return re.sub(r'[^-\w.]', '', name.replace(' ', '_'))


class ImageIndex:
    """Images by their names without folder or extension.

    Args:
        suffix: what the images' names end in and their labels' do not, such as '_leftImg8bit'.
    """

    def __init__(self, paths: Iterable[str], suffix: str = '') -> None:
        self.paths = list(paths)
        self._named: dict[str, list[str]] = {}
        self._uploaded: dict[str, list[str]] = {}
        for path in self.paths:
            name = _key(stem(path).removesuffix(suffix))
            self._named.setdefault(name, []).append(path)
            self._uploaded.setdefault(_as_uploaded(name), []).append(path)

    def find(self, name: str, near: str) -> str | None:
        """The image called `name`. Of several, the one whose folders end, and then begin, most like those of `near`."""
        found = self._named.get(_key(name), [])
        if not found and UPLOAD_PREFIX.match(name):
            found = self._uploaded.get(_as_uploaded(_key(UPLOAD_PREFIX.sub('', name))), [])
        if len(found) < 2:
            return next(iter(found), None)
        folders = Path(near).parent.parts

        def likeness(path: str) -> tuple:
            own = Path(path).parent.parts
            same_file = os.path.basename(path) == os.path.basename(near)
            return _shared(own[::-1], folders[::-1]) + _shared(own, folders), -len(own), same_file, stem(path) == name

        best, second = sorted(found, key=likeness, reverse=True)[:2]
        if likeness(best) == likeness(second) and len(set(map(file_digest, found))) > 1:
            raise InputError(f'{near} could be for any of {some(found)}.')
        return best


def images_in(folder: str) -> list[str]:
    return [os.path.join(folder, name) for name in list_folder(folder).ending(EXTENSIONS)]
