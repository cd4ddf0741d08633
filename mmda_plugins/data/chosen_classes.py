"""`--classes`: some of a model's classes, and groups of them under a name of their own."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from .names import ClassNames, is_background, name_key, some


@dataclass(frozen=True)
class ChosenClasses:
    """The classes that a command works with. They are numbered from 0, and the next number stands for all others."""

    model_classes: list[str]  # by output number
    names: list[str]
    members: list[list[int]]  # the outputs that each name stands for

    @property
    def is_all(self) -> bool:
        return self.names == self.model_classes and all(own == [label] for label, own in enumerate(self.members))

    @property
    def others(self) -> list[int]:
        """The outputs that were not chosen. The first stands for them all in a mask: the background, if it is one."""
        chosen = {label for own in self.members for label in own}
        rest = [label for label in range(len(self.model_classes)) if label not in chosen]
        return sorted(rest, key=lambda label: not is_background(self.model_classes[label]))

    @property
    def groups(self) -> dict[str, list[int]]:
        """The outputs of each name, as a config holds them. Empty if there was no choice."""
        return {} if self.is_all else dict(zip(self.names, self.members, strict=True))

    def table(self) -> np.ndarray:
        """The new number of each output, and of one more that has no name."""
        table = np.full(len(self.model_classes) + 1, len(self.names))
        for number, own in enumerate(self.members):
            table[own] = number
        return table

    def unknown(self, unlisted: Sequence[int]) -> list[int]:
        """The numbers of the names of which some labels list no member."""
        return [number for number, own in enumerate(self.members) if set(own) <= set(unlisted)]

    def summed(self, amounts: Sequence[float]) -> list[float]:
        """From an amount for each output, one for each name."""
        return [sum(amounts[label] for label in own if label < len(amounts)) for own in self.members]


def _output(name: str, known: ClassNames) -> int:
    if not known.matches(name):
        raise InputError(
            f'--classes: the model has no class {name!r}. It has {some(known.classes, 200)}. Put a name with a space '
            'in quotes, and write a group as vehicle=car,truck.'
        )
    label = known.label(name, '--classes')
    assert label is not None
    return label


def choose_classes(model_classes: Sequence[str], words: Sequence[str] = ()) -> ChosenClasses:
    """From words such as 'person' and 'vehicle=car,truck'. Without any, all classes are chosen."""
    classes = [str(name) for name in model_classes]
    if not words:
        return ChosenClasses(classes, classes, [[label] for label in range(len(classes))])
    known, names, members = ClassNames(classes), list[str](), list[list[int]]()
    for word in words:
        name, is_group, listed = (part.strip() for part in word.partition('='))
        if known.matches(word) or not is_group:
            own = [_output(word, known)]
            name = classes[own[0]]
        else:
            own = list(dict.fromkeys(_output(part, known) for part in listed.split(',')))
        if not name or name_key(name) in map(name_key, names):
            raise InputError(f'--classes: {word!r} needs a name that no other has.')
        if is_background(name) and not known.matches(name):
            raise InputError(f'--classes: labelling tools keep the name {name!r} for what is not labelled.')
        if known.matches(name) and not set(known.matches(name)) & set(own):
            raise InputError(f'--classes: {name!r} is a class of the model, so a group of that name must hold it.')
        if twice := [classes[label] for label in own if any(label in other for other in members)]:
            raise InputError(f'--classes: {some(twice)} is named twice.')
        names.append(name)
        members.append(own)
    return ChosenClasses(classes, names, members)
