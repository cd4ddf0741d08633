"""The files in which labelling tools say what a mask's colours and values stand for."""

import csv
from pathlib import Path
from typing import NamedTuple

from ...data.folder import read_list
from ...errors import InputError


class Entry(NamedTuple):
    name: str
    value: int
    colour: tuple[int, ...] | None = None  # RGB


def find_legend(folder: str) -> Path | None:
    """CVAT's labelmap.txt or Roboflow's _classes.csv: in the folder, just above it, or in a split's folder."""
    patterns = [
        f'{place}{name}'
        for place in ('', '../', 'train/', 'valid/', 'test/')
        for name in ('labelmap.txt', '_classes.csv')
    ]
    return next((file.resolve() for pattern in patterns for file in sorted(Path(folder).glob(pattern))), None)


def read_legend(file: Path) -> list[Entry]:
    lines = [line for line in read_list(str(file)) if not line.startswith('#')]
    try:
        if file.suffix == '.csv':
            return [Entry(name.strip(), int(value)) for value, name in csv.reader(lines[1:])]
        rows = [line.split(':') for line in lines]  # name:red,green,blue:parts:actions
        entries = []
        for value, (name, colour, *_) in enumerate(rows):
            red, green, blue = map(int, colour.split(','))
            entries.append(Entry(name.strip(), value, (red, green, blue)))
        return entries
    except ValueError as error:
        form = 'value, name' if file.suffix == '.csv' else 'name:red,green,blue::'
        raise InputError(f"{file} has a line that is not '{form}': {error}") from error
