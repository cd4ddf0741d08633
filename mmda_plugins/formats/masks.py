"""Folders of masks, and the legends in which labelling tools say what their colours and values stand for."""

import contextlib
import csv
import io
import os
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, PngImagePlugin

from ..data.atomic import write_atomic
from ..data.folder import read_list
from ..data.image_info import PILLOW_ERRORS
from ..data.images import EXTENSIONS
from ..data.labels import IGNORE
from ..data.names import is_background
from ..data.pairing import stem
from ..errors import InputError
from . import picked, shapes
from .base import Context, ImageLabels, Legend, folders_above, reading
from .predictions import LabelMap, looked_up
from .shapes import UNPAINTED, VOID, Shape
from .writing import Add, Colour, Entry, is_huge

NAME = 'masks'
VOC_FOLDERS = ('segmentationclass', 'segmentationclasspng')
FOLDERS = ('labels', 'label', 'masks', 'mask', 'annotations', 'ann_dir', 'gt', 'gtfine', *VOC_FOLDERS)
BY_PRODUCTS = re.compile(r'(^|/)(segmentationobject\w*|\w*visualization)/', re.I)  # of CVAT's and labelme's exports
ENDING = re.compile(r'[_.-](mask|label|labels|gt|seg)$', re.I)
LEGENDS = ('labelmap.txt', '_classes.csv', 'class_names.txt', 'classes.txt')  # CVAT's, Roboflow's, labelme's, anyone's
FINGERPRINT = 'mmda prediction'  # the PNG text that tells whether a predicted mask has been corrected


def _is_below(path: str, root: str, folders: Sequence[str]) -> bool:
    return any(part.lower() in folders for part in Path(path).relative_to(root).parts[:-1])


def _has_twin(path: str, suffixes: Sequence[str]) -> bool:
    name = os.path.splitext(path)[0]
    return any(os.path.isfile(name + suffix) or os.path.isfile(name + suffix.upper()) for suffix in suffixes)


def recognises(path: str, root: str) -> bool:
    """By its folder, by its ending, or as a PNG beside a JPEG. An image with a label file beside it is no mask."""
    if not path.lower().endswith(EXTENSIONS) or BY_PRODUCTS.search(os.path.relpath(path, root)):
        return False
    is_marked = _is_below(path, root, FOLDERS) or bool(ENDING.search(stem(path)))
    if is_marked or path.lower().endswith('.png') and _has_twin(path, ('.jpg', '.jpeg')):
        return not _has_twin(path, ('.json', '.xml', '.txt'))
    return False


def in_mask_folders(files: Sequence[str], root: str) -> list[str]:
    return [path for path in files if _is_below(path, root, FOLDERS) and recognises(path, root)]


def surest(files: Sequence[str], root: str) -> list[str]:
    """Of the files that were recognised, those with the surest sign. The others are then images."""
    return (
        [path for path in files if _is_below(path, root, VOC_FOLDERS)]
        or [path for path in files if _is_below(path, root, FOLDERS)]
        or [path for path in files if ENDING.search(stem(path))]
        or list(files)
    )


class LegendEntry(NamedTuple):
    name: str
    value: int
    colour: Colour | None = None


def entries_of(file: str) -> list[LegendEntry]:
    lines = [line for line in read_list(file) if not line.startswith('#')]
    if file.endswith('.csv'):
        with reading(file, "lines of 'value, name'"):
            return [LegendEntry(name.strip(), int(value)) for value, name in csv.reader(lines[1:])]
    if not file.endswith('labelmap.txt'):
        return [LegendEntry(name, value) for value, name in enumerate(name for name in lines if name != '__ignore__')]
    entries = []
    with reading(file, "lines of 'name:red,green,blue::'"):
        for value, (name, colour, *_) in enumerate(line.split(':') for line in lines):
            red, green, blue = map(int, colour.split(','))
            entries.append(LegendEntry(name.strip(), value, (red, green, blue)))
    return entries


def _legend(mask: str, context: Context) -> Legend | None:
    """The nearest one. The masks of `mmda pick` have none, whatever has been unpacked beside them."""
    if any(Path(mask).is_relative_to(folder / 'labels') for folder in context.picked):
        return None
    for file in (str(folder / name) for folder in folders_above(mask, context.root) for name in LEGENDS):
        if not os.path.isfile(file):
            continue
        entries = entries_of(file)
        is_whole = entries and (is_background(entries[0].name) or len(entries) == len(context.names.classes))
        if os.path.basename(file) == 'classes.txt' and not is_whole:  # it then lists a detector's
            continue
        names = [entry.name for entry in entries]
        if not context.listed(name for name in names if not is_background(name)):
            raise InputError(f'{file} names {names}, and the classes are {context.names.classes}.')
        legend = Legend(file, {}, {} if any(entry.colour for entry in entries) else {IGNORE: VOID}, names)
        for entry in entries:
            if not (
                context.names.matches(entry.name) or context.names.ignores(entry.name) or is_background(entry.name)
            ):
                continue  # an error only if some pixel has it
            label = context.label(entry.name, file)
            legend.values[entry.value] = UNPAINTED if label is None else label
            if entry.colour:
                legend.colours[entry.colour] = legend.values[entry.value]
        return legend
    return None


def _is_predicted(path: str) -> bool:
    with contextlib.suppress(*PILLOW_ERRORS), Image.open(path) as mask:  # the checks will name a bad file
        return FINGERPRINT in mask.info and mask.info[FINGERPRINT] == str(zlib.crc32(mask.tobytes()))
    return False


def read(files: Sequence[str], context: Context) -> Iterator[ImageLabels]:
    legends: dict[str, Legend | None] = {}
    for file in [file for file in files if stem(file).endswith(context.mask_suffix)] or files:
        folder, name = os.path.dirname(file), stem(file)
        if folder not in legends:
            legends[folder] = _legend(file, context)
        stems = [name, *map(name.removesuffix, (context.mask_suffix, context.image_suffix)), ENDING.sub('', name)]
        if name.lower().endswith(EXTENSIONS):  # a.jpg.png is for a.jpg, rather than for a.png
            stems.append(stem(name))
        legend = legends[folder]
        if legend:
            listed = frozenset(legend.values.values()) | context.listed(legend.names)
        else:
            listed = picked.classes_shown(file, context) or frozenset(range(len(context.names.classes)))
        image = os.path.join(folder, name)
        yield ImageLabels(file, image, stems, is_mask=True, legend=legend, listed=listed, predicted=_is_predicted(file))


def decode(path: str, colours: Mapping[Colour, int], values: Mapping[int, int]) -> np.ndarray:
    """The label of each pixel: by its colour, or by its grey value or palette index if some colour is not listed."""
    with Image.open(path) as mask:
        stored, rgb, is_grey = np.array(mask), np.array(mask.convert('RGB'), np.int32), mask.mode in '1LI;16'
    codes = rgb[..., 0] << 16 | rgb[..., 1] << 8 | rgb[..., 2]
    table: Mapping[int, int] = {red << 16 | green << 8 | blue: label for (red, green, blue), label in colours.items()}
    unknown = set(np.unique(codes).tolist()) - table.keys()
    if unknown or is_grey:
        if stored.ndim > 2 and (rgb != rgb[..., :1]).any():
            raise ValueError(f'the colour {tuple(min(unknown).to_bytes(3, "big"))} belongs to none of the classes')
        codes, table = (stored if stored.ndim == 2 else rgb[..., 0]).astype(np.int32), values
    present, where = np.unique(codes, return_inverse=True)
    if strays := [value for value in present.tolist() if value not in table]:
        raise ValueError(f'the value {strays[0]} belongs to none of the classes')
    return np.array([table[value] for value in present.tolist()], np.int16)[where].reshape(codes.shape)


def objects_in(labels: ImageLabels) -> Iterator[Shape]:
    """For a detector, each connected region of a class is one object."""
    if labels.legend is None:
        raise InputError(
            f'{labels.file} is a mask, and nothing says which class each value is. For a detector, put a '
            "class_names.txt beside the masks' folder, with one name a line for the values 0 (background), 1, 2 ..."
        )
    with reading(labels.file, 'a mask'):
        mask = decode(labels.file, labels.legend.colours, labels.legend.values)
        if mask.shape[::-1] != labels.size:
            raise ValueError(f'it is not {labels.size[0]}x{labels.size[1]}, as its image is')
    for label in np.unique(mask[mask >= 0]).tolist():
        count, regions = cv2.connectedComponents((mask == label).view(np.uint8))
        yield from (shapes.bitmap(label, regions == region) for region in range(1, count))


def predicted_png(pixels: np.ndarray, palette: Sequence[Colour] = ()) -> bytes:
    """A PNG file that is known for a prediction, wherever it is copied, until a pixel is changed."""
    image, text, file = Image.fromarray(pixels), PngImagePlugin.PngInfo(), io.BytesIO()
    if palette:
        image.putpalette(bytes(part for colour in palette for part in colour))
    text.add_text(FINGERPRINT, str(zlib.crc32(np.ascontiguousarray(pixels))))
    image.save(file, 'PNG', pnginfo=text, compress_level=1)
    return file.getvalue()


@contextlib.contextmanager
def write(folder: Path, stored_values: Sequence[int], other: int | None = None) -> Iterator[Add]:
    """A segmentor's labels, numbered as the source's are. Pixels of no class get `other`, or else the highest value."""
    depth = np.uint8 if max([*stored_values, other or 0]) <= 255 else np.uint16
    table = np.array([*stored_values, np.iinfo(depth).max if other is None else other], depth)

    def add(entry: Entry, found: LabelMap) -> None:
        stored = looked_up(found.labels, table, in_place=is_huge(found))
        write_atomic(folder / f'{entry.stem}.png', predicted_png(stored))

    yield add
