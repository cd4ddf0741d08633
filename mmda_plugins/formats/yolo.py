"""YOLO's text files: a line for each object, with its class number and a box or outline in shares of the image.

A YAML file that the user names is read as Ultralytics reads it: it says which images there are, and their classes.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import yaml

from ..data.folder import read_list
from ..data.images import EXTENSIONS, list_folder
from ..data.names import counted, some
from ..data.pairing import images_in
from ..errors import InputError
from . import shapes
from .base import Context, ImageLabels, folders_above, glance, reading
from .shapes import Shape

NAME = 'YOLO'
YAML = ('.yaml', '.yml')
NAME_LISTS = re.compile(r'(classes|class_names|labels)\.txt|.*\.(names|labels|ya?ml)', re.I)
HAS_NAMES = re.compile(rb'(?m)^\W*names\W*:')
NOT_LABELS = re.compile(
    r'(^|/)(ImageSets/|(classes|class_names|labels|labelmap|train|val|valid|test|readme[^/]*)\.txt$)', re.I
)
SPLITS = dict(train=('train', 'val', 'validation', 'test'), val=('val', 'validation', 'test', 'train'))  # by preference


class Classes(NamedTuple):
    names: dict[int, str] | None = None  # without any, the numbers are the model's
    keypoints: bool = False  # whether these follow each box


def recognises(path: str, root: str) -> bool:
    """A text file that is empty or starts with two numbers. Any other text may lie among the labels too."""
    if not path.lower().endswith('.txt') or NOT_LABELS.search(os.path.relpath(path, root)):
        return False
    return bool(re.match(rb'\W*(\d[\d.eE+]*[\s,;]+-?[\d.]|$)', glance(path, '.txt')))


def _load_yaml(path: str) -> dict:
    try:
        content = yaml.load(Path(path).read_bytes(), yaml.BaseLoader)  # all as text: 'no' is a name, not False
    except yaml.YAMLError as error:
        raise InputError(f'{path} cannot be read as YAML: {error}') from error
    return content if isinstance(content, dict) else {}


def _classes_in(path: str) -> Classes:
    if not path.lower().endswith(YAML):
        return Classes(dict(enumerate(read_list(path))))
    content = _load_yaml(path)
    with reading(path, "a list of class 'names'"):
        names = content.get('names')
        if names is not None:
            names = dict(enumerate(names)) if isinstance(names, list) else {int(key): names[key] for key in names}
            if int(content.get('nc', len(names))) != len(names):
                raise ValueError(f"'nc' is {content['nc']}, and there are {len(names)} names")
        return Classes(names, 'kpt_shape' in content)


def _classes_near(file: str, context: Context) -> Classes:
    """From the nearest list of names. If labels/train is named, that may lie beside labels/."""
    top = next((str(place) for place in Path(context.root).parents[:2] if place.name == 'labels'), context.root)
    if os.path.basename(top) == 'labels' and Path(top).parent.name in ('train', 'val', 'valid', 'test'):
        top = os.path.dirname(top)
    for folder in folders_above(file, top):
        paths = [str(path) for path in sorted(folder.glob('[!.]*')) if NAME_LISTS.fullmatch(path.name)]
        paths = [path for path in paths if not path.lower().endswith(YAML) or HAS_NAMES.search(Path(path).read_bytes())]
        lists = {path: classes for path in paths if (classes := _classes_in(path)).names is not None}
        if len({repr(classes.names) for classes in lists.values()}) > 1:
            raise InputError(f'{some(list(lists))} list other classes. Name the YAML file to use, or move one away.')
        if lists:
            if not folder.is_relative_to(context.root):
                context.notes.append(f'The class names of {context.root} are taken from {some(list(lists))}.')
            return max(lists.values(), key=lambda classes: classes.keypoints)
    return Classes()


def _shapes(path: str, classes: Classes, context: Context) -> Iterator[Shape]:
    known = range(len(context.names.classes)) if classes.names is None else classes.names
    for line in dict.fromkeys(' '.join(line.split()) for line in read_list(path)):  # a repeated line counts once
        try:
            number, *values = map(float, line.split())
        except ValueError:
            number, values = 0.0, []
        values = values[:4] if classes.keypoints or len(values) == 5 else values  # a fifth is a confidence
        is_outline = len(values) >= 6 and len(values) % 2 == 0
        if not number.is_integer() or not is_outline and len(values) != 4:
            raise InputError(f"{path}: {line!r} is neither 'class x y width height' nor a class and an outline.")
        if not all(-0.5 < value < 1.5 for value in values):
            raise InputError(f'{path}: {line!r} is not in shares of the image, from 0 to 1, as YOLO labels are.')
        if int(number) not in known:
            listed = context.names.classes if classes.names is None else classes.names
            raise InputError(f'{path}: there is no class {int(number)}; the classes are {listed}.')
        label = context.label(classes.names[int(number)], path) if classes.names else int(number)
        if label is not None:
            x, y, width, height = values[:4]
            box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
            shape = shapes.polygon(label, values) if is_outline else shapes.rectangle(label, box)
            yield replace(shape, layer=-shape.box_area)


def _labels(file: str, image: str, classes: Classes, context: Context) -> ImageLabels:
    if classes.names is None:
        numbers = [f'{number} is {name}' for number, name in enumerate(context.names.classes)]
        context.notes.append(
            f"The labels in {context.root} have no list of names, so their class numbers are taken as the model's: "
            f'{some(numbers, 5)}.'
        )
    listed = context.listed(context.names.classes if classes.names is None else classes.names.values())
    found = list(_shapes(file, classes, context)) if os.path.isfile(file) else []
    return ImageLabels(file, image, shapes=found, relative=True, listed=listed)


def _images_of(entry: str, content: dict, path: str) -> list[str]:
    """The images of one folder or list that a YAML file names."""
    here, given = Path(path).parent, content.get('path') or '.'
    roots = [here / given, Path(given), Path('datasets', given)]
    if here.name == Path(given).name:  # a data set that was moved together with its YAML file
        roots.append(here)
    places = (Path(os.path.abspath(root / name)) for root in roots for name in (entry, entry.removeprefix('../')))
    place = next((place for place in places if place.exists()), None)
    if place is None:
        raise InputError(
            f"{path} leads to {os.path.normpath(roots[0] / entry)}, which is not there. Correct its 'path'."
        )
    if place.is_dir():
        return images_in(str(place))
    lines = [line.replace('\\', '/') for line in read_list(str(place))]
    if not (place.parent / 'data').is_dir():  # which CVAT puts before each line
        lines = [line.removeprefix('data/') for line in lines]
    beside = [os.path.normpath(place.parent / line) for line in lines]
    images = [
        one if os.path.isfile(one) or not os.path.isfile(line) else line
        for one, line in zip(beside, lines, strict=True)
    ]
    return [os.path.abspath(image) for image in images if image.lower().endswith(EXTENSIONS)]


def _read_data_set(path: str, context: Context) -> Iterator[ImageLabels]:
    content, classes = _load_yaml(path), _classes_in(path)
    if classes.names is None and 'nc' not in content:
        raise InputError(f"{path} is not a YOLO data set's file: it has no 'names'.")
    entries = {key.lower(): value for key, value in content.items() if value not in ('', 'null', '~', [])}
    split = next((key for key in SPLITS[context.split] if key in entries), None)
    if split is None:
        files = [os.path.join(context.root, name) for name in list_folder(context.root).files]
        if not (files := [file for file in files if recognises(file, context.root)]):
            raise InputError(f"{path} has no 'train', 'val' or 'test', and no YOLO labels lie in its folder.")
        return (_labels(file, file, classes, context) for file in files)
    with reading(path, "Ultralytics' YAML"):
        places = [entries[split]] if isinstance(entries[split], str) else entries[split]
        images = dict.fromkeys(image for entry in places for image in _images_of(entry, content, path))
    label_files = {
        image: os.path.splitext('/labels/'.join(image.rsplit('/images/', 1)))[0] + '.txt' for image in images
    }
    empty = [image for image, file in label_files.items() if not os.path.isfile(file)]
    if len(empty) == len(images):
        raise InputError(f'{path}: none of the {counted(len(images), "image")} of its {split!r} has a file in labels/.')
    context.notes.append(f'Of {path}, the images of {split!r} are read.')
    if empty:
        context.notes.append(f'Taken to show no objects, as by Ultralytics, having no label file: {some(empty)}.')
    return (_labels(file, image, classes, context) for image, file in label_files.items())


def read(files: Sequence[str], context: Context) -> Iterator[ImageLabels]:
    lists: dict[str, Classes] = {}
    for file in files:
        if file.lower().endswith(YAML):
            yield from _read_data_set(file, context)
            continue
        if (folder := os.path.dirname(file)) not in lists:
            lists[folder] = _classes_near(file, context)
        yield _labels(file, file, lists[folder], context)
