"""From what a user names to labelled images."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..data.image_info import image_infos
from ..data.names import counted, some
from ..data.paths import absolute, lies_in
from ..errors import InputError
from . import masks, picked
from .base import Context, ImageLabels
from .finding import holds_labels, label_files
from .locating import MissingImages, locate, picked_folders

CLASS_LISTS = ('labelmap.txt', 'classes.txt', 'labels.txt')  # CVAT's, labelImg's and X-AnyLabeling's, labelme's


@dataclass
class LabelSet:
    """Each of `images` has its path, its size, its shapes in pixels, and the classes that are `listed` for it."""

    images: list[ImageLabels]
    notes: list[str]


def _listed_beside(context: Context) -> frozenset[int] | None:
    """For formats with no list of classes, that which the tool keeps in the same folder."""
    files = [file for name in CLASS_LISTS if os.path.isfile(file := os.path.join(context.root, name))]
    return context.listed(entry.name for entry in masks.entries_of(files[0])) if files else None


def _complete(found: list[ImageLabels], path: str, context: Context) -> None:
    sizeless = [labels for labels in found if not all(labels.size)]
    for labels, info in zip(sizeless, image_infos(labels.image for labels in sizeless), strict=True):
        labels.size = info.width, info.height
    used, flat = frozenset(shape.label for labels in found for shape in labels.shapes) | context.named, 0
    beside = _listed_beside(context) if any(labels.listed is None for labels in found) else None
    for labels in found:
        shapes = [shape.scaled(labels.size) if labels.relative else shape for shape in labels.shapes]
        labels.shapes, labels.relative = [shape for shape in shapes if shape.short_side > 0], False
        flat += len(shapes) - len(labels.shapes)
        if labels.listed is None:
            labels.listed = used | (beside or picked.classes_shown(labels.image, context) or frozenset())
        labels.listed |= {shape.label for shape in labels.shapes}
    if flat:
        context.notes.append(f'Left out of {path}: {counted(flat, "object")} of no area.')
    if context.left_out:
        count = counted(context.left_out.total(), 'shape')
        context.notes.append(f'Left out of {path}: {count} of other classes ({some(list(context.left_out))}).')


def refuse_repeats(found: Sequence[ImageLabels]) -> None:
    for image, count in Counter(labels.image for labels in found).items():
        if count > 1:
            files = [labels.file for labels in found if labels.image == image]
            raise InputError(f'{image} is labelled more than once, in {some(files)}. Name the labels to use.')


def read_labels(
    path: str, images: str | None, image_folders: Sequence[str], context: Context, for_segmentor: bool = False
) -> LabelSet:
    """Read one file, archive or folder of labels, in any of the formats.

    Args:
        images: the folder of their images, if the user named it.
        image_folders: where else to look, if they did not: the target's folders and images.
        for_segmentor: whether masks are read, rather than shapes, where there are both.
    """
    path, images = os.path.abspath(path), images and os.path.abspath(images)
    image_folders = [os.path.abspath(folder) for folder in image_folders]
    context = replace(
        context, picked=picked_folders(path, images, image_folders), notes=[], left_out=Counter(), named=set()
    )
    found = []
    for part in label_files(path, for_segmentor, bool(images), context.notes):
        context.root = part.root
        own = list(part.format.read(part.files, context))
        locate(own, part, path, images, image_folders, context)
        unchanged = picked.unchanged([part.archive, *part.files])
        found += [replace(one, predicted=one.predicted or bool({one.file, part.archive} & unchanged)) for one in own]
    refuse_repeats(found)
    _complete(found, path, context)
    return LabelSet(found, list(dict.fromkeys(context.notes)))


def _lacks_images(path: str, image_folders: Sequence[str], context: Context, for_segmentor: bool) -> bool:
    try:
        read_labels(path, None, image_folders, context, for_segmentor)
    except InputError as error:  # any other is raised when they are read in earnest
        return isinstance(error, MissingImages)
    return False


def paired(
    paths: Sequence[str], image_folders: Sequence[str], context: Context, for_segmentor: bool = False
) -> list[tuple[str, str | None]]:
    """From what the user named, (labels, the folder of their images or None) pairs, as absolute paths.

    A folder holds the images of the path before it, unless it has other labels and that path needs no images.
    """
    pairs: list[tuple[str, str | None]] = []
    for given in paths:
        path = absolute(given)
        if not os.path.exists(path):
            raise InputError(f'{given} is neither a file nor a folder.')
        labels = pairs[-1][0] if pairs and not pairs[-1][1] and os.path.isdir(path) else None
        if labels and (
            lies_in(labels, path)
            or not holds_labels(path)
            or _lacks_images(labels, image_folders, context, for_segmentor)
        ):
            pairs[-1] = labels, path
        else:
            pairs.append((path, None))
    return pairs
