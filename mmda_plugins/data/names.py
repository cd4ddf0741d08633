"""Matching class names across files, and showing file names."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from ..errors import InputError


def printable(text: str) -> str:
    """With each byte of a file name that is not UTF-8 written as in a URL, so that it can be printed and saved."""
    return re.sub('[\udc80-\udcff]', lambda byte: f'%{ord(byte[0]) - 0xDC00:02X}', text)


def some(names: Sequence[str], shown: int = 3) -> str:
    """The first few names, for a message."""
    rest = f' and {len(names) - shown:,} more' if len(names) > shown else ''
    return printable(', '.join(map(str, names[:shown])) + rest)


def counted(count: int, noun: str) -> str:
    return f'{count:,} {noun}{"" if count == 1 else "s"}'


def distinct(names: Sequence[str], taken: Sequence[str] = ()) -> list[str]:
    """The names, with ' (class N)' after any that is taken or came before."""
    seen, result = set(taken), []
    for label, name in enumerate(names):
        while name in seen:
            name = f'{name} (class {label})'
        seen.add(name)
        result.append(name)
    return result


def name_key(name: str) -> str:
    """Names with the same key are the same class: case and spaces do not count."""
    return ''.join(unicodedata.normalize('NFKC', str(name)).casefold().split())


def is_background(name: str) -> bool:
    return name_key(name).strip('_') in ('background', 'bg')


class ClassNames:
    """Turns the names in an annotation file into class numbers.

    Args:
        classes: the model's classes, in its order.
        ignore: names that are left out on purpose.
        groups: further names, each for several classes. What is labelled with one is taken as the first of these.
    """

    def __init__(
        self, classes: Sequence[str], ignore: Sequence[str] = (), groups: Mapping[str, Sequence[int]] | None = None
    ) -> None:
        self.classes = [classes] if isinstance(classes, str) else list(classes)
        self._exact = {name: label for label, name in enumerate(self.classes)}
        self._keyed: dict[str, list[int]] = {}
        for label, name in enumerate(self.classes):
            self._keyed.setdefault(name_key(name), []).append(label)
        self._ignored = {name_key(name) for name in ignore}
        self._groups = {name_key(name): list(members) for name, members in (groups or {}).items()}

    def matches(self, name: str) -> list[int]:
        """The classes that a name could stand for."""
        return self._groups.get(name_key(name)) or self._keyed.get(name_key(name), [])

    def ignores(self, name: str) -> bool:
        return name_key(name) in self._ignored

    def label(self, name: str, where: str) -> int | None:
        """The class's number, or None for an ignored name. Any other name is an error that cites `where`."""
        if name in self._exact:
            return self._exact[name]
        matches = self._keyed.get(name_key(name)) or self.matches(name)[:1]
        if len(matches) > 1:
            raise InputError(f'{where}: {name!r} could be any of {[self.classes[label] for label in matches]}.')
        if not matches and not self.ignores(name):
            raise InputError(
                f'{where}: the class {name!r} is not one of {self.classes}. Correct the name, or leave '
                f"it out on purpose with ignore_classes=[{name!r}] in the data set's config. For labels that a command "
                f'names, add --cfg-options ignore_classes=[{name!r}].'
            )
        return matches[0] if matches else None
