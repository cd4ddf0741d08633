"""Label Studio's "Brush labels to PNG" and "to NumPy": a file for each region, which names its task but no image.

Label Studio numbers tasks in the order in which they are imported, so the tasks that `mmda pick` wrote give the images.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..data.images import read_mask
from ..errors import InputError
from . import label_studio, shapes
from .base import Context, ImageLabels, load_json, reading

NAME = "Label Studio's brush files"
FILE = re.compile(r'task-(?P<task>\d+)-annotation-(?P<version>\d+)-by-[^-]*-(?P<name>.+-.+)-\d+\.(png|npy)', re.I)


def recognises(path: str, root: str) -> bool:
    return bool(FILE.fullmatch(os.path.basename(path)))


def _class_name(text: str, context: Context) -> str:
    """From 'tool-class', in which both may have hyphens."""
    endings = [text[index + 1 :] for index, letter in enumerate(text) if letter == '-']
    return next((name for name in endings if context.names.matches(name)), endings[0])


def _by_task(files: Sequence[str], context: Context) -> dict[int, ImageLabels]:
    """Each task's latest annotation."""
    versions: dict[tuple[int, int], ImageLabels] = {}
    for file in files:
        parts = FILE.fullmatch(os.path.basename(file))
        assert parts
        with reading(file, NAME):
            mask = label_studio.painted(np.load(file) if file.lower().endswith('.npy') else read_mask(file))
            height, width = mask.shape
        key = int(parts['task']), int(parts['version'])
        found = versions.setdefault(key, ImageLabels(file, '', size=(width, height)))
        if (label := context.label(_class_name(parts['name'], context), file)) is not None:
            found.shapes.append(replace(shapes.bitmap(label, mask), layer=-int(mask.sum())))
    return {task: versions[task, version] for task, version in sorted(versions)}


def _image_names(found: dict[int, ImageLabels], picked: Path) -> dict[int, str] | None:
    """By task number; None unless exactly one numbering of the picked images fits."""
    file = str(picked / 'label-studio' / 'tasks.json')
    with reading(file, label_studio.NAME):
        tasks = load_json(file)
        places: dict[str, set[int]] = {}
        for place, task in enumerate(tasks):
            for region in label_studio.regions_of(task['predictions'][0]['result']):
                if shape := label_studio.shape_of(0, region):
                    places.setdefault(repr(shape.region), set()).add(place)
    firsts = set(range(max(found) - len(tasks) + 1, min(found) + 1))  # the numbers that the first task may have
    for number, labels in found.items():
        for shape in labels.shapes:  # one that was left as predicted shows whose it is, unless it fills the image
            if repr(shape.region) in places and not shapes.pixels(shape.region, labels.size).all():
                firsts &= {number - place for place in places[repr(shape.region)]}
    if len(firsts) != 1:
        return None
    return {number: label_studio.image_name(tasks[number - min(firsts)]['data']) for number in found}


def read(files: Sequence[str], context: Context) -> Iterator[ImageLabels]:
    found = _by_task(files, context)
    fitting = [names for picked in context.picked if (names := _image_names(found, picked))]
    if len(fitting) != 1:
        advice = '' if context.picked else ', or name the folder of `mmda pick` after them'
        raise InputError(
            f'{files[0]} and the other brush files name tasks, and it is not certain which image each is for. '
            f'Export the project as JSON{advice}.'
        )
    return (replace(labels, image=fitting[0][number]) for number, labels in found.items())
