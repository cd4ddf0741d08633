"""YOLO's text files: a line for each object, with its class number and a box or outline in shares of the image."""

import os
from pathlib import Path

import numpy as np
import yaml

from ...data.folder import read_list
from ...data.names import ClassNames
from ...errors import InputError

NAME_FILES = ('classes.txt', 'obj.names', 'classes.names', '_darknet.labels', 'data.yaml', 'data.yml', 'dataset.yaml')


def find_names(folder: str, root: str) -> str | None:
    """The list of class names that is nearest to `folder`, from there up to the folder that holds `root`."""
    places = [place for place in (Path(folder), *Path(folder).parents) if place.is_relative_to(os.path.dirname(root))]
    return next((str(place / name) for place in places for name in NAME_FILES if (place / name).is_file()), None)


def read_names(path: str) -> dict[int, str]:
    if not path.endswith(('.yaml', '.yml')):
        return dict(enumerate(read_list(path)))
    try:
        names = yaml.load(Path(path).read_bytes(), yaml.BaseLoader)['names']  # all as text: 'no' is a name, not False
        return dict(enumerate(names)) if isinstance(names, list) else {int(key): name for key, name in names.items()}
    except (yaml.YAMLError, KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} has no readable list of class 'names': {error}") from error


def read_objects(path: str, given: dict[int, str] | None, names: ClassNames, width: int, height: int) -> list[dict]:
    """A file's objects as mmdet's instances. Without `given` names, the class numbers are the model's."""
    objects = []
    for line in read_list(path):
        try:
            number, *rest = map(float, line.split())
        except ValueError:
            number, rest = 0.0, []
        values, is_outline = np.array(rest), len(rest) >= 6 and len(rest) % 2 == 0
        if not number.is_integer() or not is_outline and len(rest) not in (4, 5):  # a fifth is a confidence
            raise InputError(f"{path}: {line!r} is neither 'class x y width height' nor a class and an outline.")
        if not ((values > -0.5) & (values < 1.5)).all():
            raise InputError(f'{path}: {line!r} is not in shares of the image, from 0 to 1, as YOLO labels are.')
        if int(number) not in (range(len(names.classes)) if given is None else given):
            known = f'the model has {names.classes}' if given is None else f'the list of names beside it has {given}'
            raise InputError(f'{path}: there is no class {int(number)}; {known}.')
        label = names.label(given[int(number)], path) if given else int(number)
        if label is None:
            continue
        points = values[: None if is_outline else 4].reshape(-1, 2) * (width, height)
        low, high = (points.min(0), points.max(0)) if is_outline else points[0] + np.outer((-0.5, 0.5), points[1])
        item = dict(bbox=np.round([*low, *high], 2).tolist(), bbox_label=label, ignore_flag=0)
        objects.append(dict(item, mask=[points.round(2).ravel().tolist()]) if is_outline else item)
    return objects
