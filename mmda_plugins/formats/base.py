"""The one form that every format is read into, and what the readers share."""

import contextlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from ..data.image_info import error_text
from ..data.names import ClassNames, is_background
from ..errors import InputError
from .shapes import UNPAINTED, VOID, Shape


class Legend(NamedTuple):
    """The label of each colour and each value of some mask files."""

    file: str
    colours: dict[tuple[int, ...], int]  # by red, green and blue
    values: dict[int, int]
    names: Sequence[str] = ()


@dataclass
class ImageLabels:
    """What is labelled in one image: its `shapes`, or else its pixels, in the mask that `file` then is."""

    file: str
    image: str  # as the file names it; its path, once it has been found
    stems: Sequence[str] = ()  # what the image may be called, without extension, if not as in `image`
    size: tuple[int, int] = (0, 0)  # width and height; zeros until the image is found, if the file gives none
    shapes: list[Shape] = field(default_factory=list)
    relative: bool = False  # whether the shapes are still in shares of the image
    is_mask: bool = False
    legend: Legend | None = None
    listed: frozenset[int] | None = None  # the classes that were looked for; None if the file has no list
    predicted: bool = False  # whether these are a model's predictions, with no correction

    def unlisted(self, classes: int) -> list[int]:
        """The classes that these labels say nothing about: they may be in the image without being labelled."""
        return [label for label in range(classes) if label not in (self.listed or ())]


@dataclass
class Context:
    """What a reader is told besides its files, and what it reports."""

    names: ClassNames
    root: str = ''  # the folder in which the files were found
    split: str = 'train'  # of a YOLO data set
    mask_suffix: str = ''  # what the config's masks and images end in, beyond the name that they share
    image_suffix: str = ''
    picked: Sequence[Path] = ()  # the folders of `mmda pick` that the labels may be for
    notes: list[str] = field(default_factory=list)
    left_out: Counter = field(default_factory=Counter)  # shapes, by name
    named: set[int] = field(default_factory=set)  # the classes that some shape's name stands for

    def label(self, name: str, file: str) -> int | None:
        """The model's number for a class, `UNPAINTED` or `VOID`; None for a name that is left out on purpose."""
        if is_background(name) and not self.names.matches(name):
            return UNPAINTED
        if name == '__ignore__':  # labelme's
            return VOID
        label = self.names.label(name, file)
        if label is None:
            self.left_out[name] += 1
        self.named.update(self.names.matches(name))
        return label

    def listed(self, names: Iterable[str]) -> frozenset[int]:
        return frozenset(label for name in names for label in self.names.matches(name))

    def pass_over(self, kind: str, name: str, file: str) -> None:
        """A point or a line may mark a part of an object. If it stands for the object, that would be lost."""
        if self.names.matches(name):
            raise InputError(f'{file} marks a {name!r} with a {kind}. Draw it as a box, a polygon or a mask.')
        self.left_out[name] += 1


@contextlib.contextmanager
def reading(file: str, form: str) -> Iterator[None]:
    """Name the file in which an entry is missing, or is not of the kind that its format has."""
    try:
        yield
    except InputError:
        raise
    except (OSError, LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise InputError(f'{file} cannot be read as {form}: {error_text(error)}') from error


def glance(path: str, suffix: str) -> bytes:
    """The bytes of a file with this suffix, to recognise it by. UTF-16's zeros between the letters are dropped."""
    if not path.lower().endswith(suffix):
        return b''
    with reading(path, 'a file'):
        return Path(path).read_bytes().replace(b'\0', b'')


def has_key(content: bytes, key: str) -> bool:
    return bool(re.search(rb'"%b"\s*:' % key.encode(), content))


def root_tag(path: str) -> str:
    """Empty for a file that is not XML."""
    found = re.search(rb'<(\w[\w:.-]*)', re.sub(rb'(?s)<!--.*?-->', b'', glance(path, '.xml')))
    return found[1].decode() if found else ''


def load_json(path: str) -> Any:
    return json.loads(Path(path).read_bytes())


def parse_xml(path: str) -> ElementTree.Element:
    try:
        return ElementTree.parse(path).getroot()
    except (OSError, ValueError, LookupError, ElementTree.ParseError) as error:
        raise InputError(f'{path} cannot be read as XML: {error}') from error


def folders_above(file: str, root: str) -> list[Path]:
    """Where a label file's list of names may lie: from its own folder up to the one that holds `root`."""
    return [folder for folder in Path(file).parents if folder.is_relative_to(Path(root).parent)]
