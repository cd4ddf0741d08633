"""Pascal VOC's XML, a file for each image, as labelling tools really write it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np

from ..data.cache import cached
from ..errors import InputError
from . import shapes
from .base import Context, ImageLabels, parse_xml, reading, root_tag

NAME = 'VOC'
FLAGS = {'': False, '0': False, 'false': False, 'unspecified': False, '1': True, 'true': True}


def recognises(path: str, root: str) -> bool:
    return root_tag(path) == 'annotation'


def _number(parent: ElementTree.Element, tag: str, path: str) -> float:
    text = parent.findtext(tag)
    try:
        if np.isfinite(value := float(text or '')):
            return value
    except ValueError:
        pass
    raise InputError(f'{path}: <{tag}> is {text!r}, which is not a number.')


def names_in(paths: Sequence[str]) -> set[str]:
    """Every class name in these XML files, as it is written."""

    def answer(index: int) -> list:
        return ['', sorted({item.findtext('name') or '' for item in parse_xml(paths[index]).findall('object')})]

    return {name for _, names in cached('voc names', paths, answer) for name in names}


def read_file(path: str, context: Context) -> ImageLabels:
    """Some tools leave the size out, or write 0: both give 0."""
    root = parse_xml(path)
    width, height = (
        int(_number(root, side, path)) if (root.findtext(side) or '').strip() else 0
        for side in ('size/width', 'size/height')
    )
    found = ImageLabels(path, path, size=(width, height))
    for item in root.findall('object'):
        label = context.label((item.findtext('name') or '').strip(), path)
        if label is None:
            continue
        box = [_number(item, f'bndbox/{tag}', path) - 1 for tag in ('xmin', 'ymin', 'xmax', 'ymax')]  # 1-based
        flag = (item.findtext('difficult') or '').strip().lower()
        if flag not in FLAGS:
            raise InputError(f'{path}: <difficult> is {flag!r}; it should be 0 or 1.')
        with reading(path, NAME):
            degrees = float(item.findtext("attributes/attribute[name='rotation']/value") or 0)  # CVAT's
            shape = shapes.rectangle(label, box, degrees)
        found.shapes.append(replace(shape, box=shape.box if degrees else box, crowd=FLAGS[flag]))
    return found


def read(files: Sequence[str], context: Context) -> Iterator[ImageLabels]:
    return (read_file(file, context) for file in files)
