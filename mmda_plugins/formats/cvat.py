"""CVAT's XML, "CVAT for images 1.1"; and, for it to import, a task's labels and an archive of predictions."""

import contextlib
import json
import posixpath
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from ..data.atomic import atomic_path, write_atomic
from ..data.names import printable
from ..errors import InputError
from . import coco, masks, shapes
from .base import Context, ImageLabels, parse_xml, reading, root_tag
from .predictions import LabelMap, looked_up
from .shapes import Shape
from .writing import Add, Colour, Entry

NAME = "CVAT's XML"
BACKGROUND = 'background'  # CVAT's masks always have this label, first and in black
# Without it, CVAT's COCO export marks every mask as a crowd.
IS_CROWD = dict(name='is_crowd', input_type='checkbox', mutable=False, default_value='false', values=['false'])


def recognises(path: str, root: str) -> bool:
    return root_tag(path) == 'annotations'


def _shape(label: int, item: ElementTree.Element, size: tuple[int, int]) -> Shape:
    def numbers(*keys: str) -> list[float]:
        return [float(item.attrib[key]) for key in keys]

    degrees = float(item.get('rotation') or 0)
    if item.tag == 'box':
        return shapes.rectangle(label, numbers('xtl', 'ytl', 'xbr', 'ybr'), degrees)
    if item.tag == 'ellipse':
        return shapes.ellipse(label, numbers('cx', 'cy'), numbers('rx', 'ry'), degrees)
    if item.tag == 'polygon':
        return shapes.polygon(label, [point.split(',') for point in item.attrib['points'].split(';')])
    left, top, width, height = map(int, numbers('left', 'top', 'width', 'height'))
    runs = [int(run) for run in item.attrib['rle'].split(',')]  # row by row within that box, from a run of zeros
    if sum(runs) != shapes.canvas((width, height)).size:
        raise ValueError(f"a mask's run lengths do not add up to {width}x{height}")
    return shapes.patch(label, np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width), left, top, size)


def _read_image(image: ElementTree.Element, file: str, context: Context) -> ImageLabels:
    size, grouped = (int(image.get('width') or 0), int(image.get('height') or 0)), []
    for item in image:
        if item.tag == 'tag':  # which is about the whole image
            continue
        if item.tag not in ('box', 'ellipse', 'polygon', 'mask'):
            context.pass_over(item.tag, item.attrib['label'], file)
        elif (label := context.label(item.attrib['label'], file)) is not None:
            crowd = item.findtext("attribute[@name='is_crowd']", '').lower() == 'true'
            shape = replace(_shape(label, item, size), crowd=crowd, layer=int(item.get('z_order') or 0))
            grouped.append((int(item.get('group_id') or 0) or None, shape))
    return ImageLabels(file, image.attrib['name'].replace('\\', '/'), size=size, shapes=shapes.joined(grouped, size))


def read(files: Sequence[str], context: Context) -> Iterator[ImageLabels]:
    for file in files:
        root = parse_xml(file)
        if root.find('track') is not None or root.find('image') is None:
            raise InputError(f'{file} does not label single images. Export the task as "CVAT for images".')
        names = [name.text or '' for name in root.findall('meta//labels/label/name')]
        listed = context.listed(names) if names else None
        with reading(file, NAME):
            yield from (replace(_read_image(image, file, context), listed=listed) for image in root.findall('image'))


def _write_labels(folder: Path, colours: dict[str, Colour]) -> None:
    labels = [
        dict(name=name, color=f'#{bytes(rgb).hex()}', type='any', attributes=[IS_CROWD])
        for name, rgb in colours.items()
    ]
    write_atomic(folder / 'labels.json', json.dumps(labels, indent=1))


@contextlib.contextmanager
def _archive(folder: Path) -> Iterator[zipfile.ZipFile]:
    with atomic_path(folder / 'annotations.zip') as path, zipfile.ZipFile(path, 'w', zipfile.ZIP_DEFLATED) as archive:
        yield archive


@contextlib.contextmanager
def write_boxes(folder: Path, names: Sequence[str], colours: Sequence[Colour]) -> Iterator[Add]:
    """As "COCO 1.0". Categories count from 1, whatever the user's ids: CVAT reads the id 0 as no label."""
    _write_labels(folder, dict(zip(names, colours, strict=True)))
    with (
        _archive(folder) as archive,
        archive.open('annotations/instances_default.json', 'w', force_zip64=True) as file,
        coco.write(file, names, range(1, len(names) + 1)) as add,
    ):
        yield lambda entry, found: add(entry._replace(name=printable(entry.name)), found)


def legend_name(name: str) -> str:
    """In labelmap.txt, ':' ends a name and '#' starts a comment."""
    return ' '.join(name.replace(':', ' ').split()).lstrip('#')


@contextlib.contextmanager
def write_masks(folder: Path, names: Sequence[str], palette: Sequence[Colour]) -> Iterator[Add]:
    """As "Segmentation mask 1.1". Each name is a `legend_name`."""
    colours: dict[str, Colour] = {BACKGROUND: (0, 0, 0)}
    colours.update((name, colour) for name, colour in zip(names, palette, strict=True) if name != BACKGROUND)
    is_indexed = len(colours) <= 256  # CVAT reads a palette's indices, or its colours, as the lines of labelmap.txt
    values = {name: index if is_indexed else colour for index, (name, colour) in enumerate(colours.items())}
    table = np.array([values[name] for name in (*names, BACKGROUND)], np.uint8)
    stems: dict[str, None] = {}
    _write_labels(folder, colours)

    def add(entry: Entry, found: LabelMap) -> None:
        # CVAT finds an image by its stem alone, so of two that share one it can be given only the first.
        if (stem := posixpath.splitext(printable(entry.name))[0]) not in stems:
            stems[stem] = None
            if is_indexed:
                content = masks.predicted_png(looked_up(found.labels, table), list(colours.values()))
            else:
                content = masks.predicted_png(table[found.labels])
            archive.writestr(f'SegmentationClass/{stem}.png', content, zipfile.ZIP_STORED)

    with _archive(folder) as archive:
        yield add
        archive.writestr('ImageSets/Segmentation/default.txt', ''.join(f'{stem}\n' for stem in stems))
        archive.writestr('labelmap.txt', ''.join(f'{name}:{r},{g},{b}::\n' for name, (r, g, b) in colours.items()))
