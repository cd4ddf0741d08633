"""Finding the images that labels are for: beside them, in the folder of `mmda pick`, or in the target."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..data.images import EXTENSIONS, list_folder
from ..data.names import counted, some
from ..data.owned import file_digest
from ..data.pairing import ImageIndex, images_in, stem
from ..errors import InputError, raise_if_any
from . import labelme, masks, picked, voc, yolo
from .base import Context, ImageLabels
from .finding import LabelFiles

FILE_FOR_EACH_IMAGE = (voc, yolo, labelme, masks)
IMAGE_FOLDERS = ('images', 'JPEGImages')
ADVICE = 'If the images are elsewhere, name their folder after the labels: LABELS IMAGES.'


class MissingImages(InputError):
    """Labels were read, and their images were not found."""


def picked_folders(path: str, images: str | None, targets: Sequence[str]) -> list[Path]:
    """The folder of `mmda pick` that the labels or their images lie in; else those in or around the target."""
    if own := picked.folder_of(images or path) or picked.folder_of(path):
        return [own]
    inside = [os.path.join(place, name) for place in filter(os.path.isdir, targets) for name in list_folder(place).ours]
    return list(dict.fromkeys(filter(None, map(picked.folder_of, [*targets, *inside]))))


def _pictures(places: Sequence[str | Path], part: LabelFiles) -> list[str]:
    """The images in some folders, without masks and other labels."""
    found = {str(place) for place in places if os.path.isfile(place)}
    for folder in filter(os.path.isdir, map(str, places)):
        files = [file for file in images_in(folder) if not masks.BY_PRODUCTS.search(os.path.relpath(file, folder))]
        found |= set(files) - set(masks.in_mask_folders(files, folder))
    return sorted(path for path in found - set(part.files) if path.lower().endswith(EXTENSIONS))


def _folder_with(group: list[ImageLabels], places: Sequence[Path]) -> list[Path]:
    """That one of `places` from which each of a file's relative names leads to an image, if any does."""
    names = [labels.image for labels in group]
    if os.path.isabs(names[0]):
        return []
    fitting = [place for place in places if all((place / name).is_file() for name in names)]
    if len({file_digest(place / names[0]) for place in fitting}) > 1:  # copies of one image will do alike
        raise InputError(f'{group[0].file} names images that are in each of {some(list(map(str, fitting)))}. {ADVICE}')
    return fitting[:1]


def _places(
    group: list[ImageLabels], part: LabelFiles, path: str, targets: Sequence[str], context: Context
) -> Iterator[Sequence[str | Path]]:
    """Where to look, the surest first. What merely lies near the labels may be other images, and so comes last."""
    file, root, here = group[0].file, Path(part.root), Path(group[0].file).parent
    subset = stem(file).removeprefix('instances_')
    near = [here / stem(file), here, here / 'images']
    above = [here.parent / 'images' / subset, here.parent / subset, here.parent / 'images', here.parent]
    yield _folder_with(group, near)
    if here.name.lower() in masks.FOLDERS:
        yield _folder_with(group, above)
    if path not in part.files:
        yield [root]
    for folder in (root, *root.parents[:2]):
        if folder.name.lower() in masks.FOLDERS:  # labels/val goes with images/val
            yield [folder.parent / name / root.relative_to(folder) for name in IMAGE_FOLDERS]
    if own := picked.folder_of(path):
        yield [own / picked.IMAGES]
    yield targets
    yield from ([folder / picked.IMAGES] for folder in context.picked)
    yield _folder_with(group, above)
    yield [root] if path in part.files else [root.parent / name for name in IMAGE_FOLDERS]


def _found_in(places: Sequence[str | Path], group: list[ImageLabels], part: LabelFiles, context: Context) -> list[str]:
    """Each image's path, or ''."""
    exact = [os.path.normpath(os.path.join(places[0], labels.image)) for labels in group]
    if not group[0].is_mask and all(path.lower().endswith(EXTENSIONS) and os.path.isfile(path) for path in exact):
        return exact
    index, found = ImageIndex(_pictures(places, part), context.image_suffix), []
    for labels in group:
        paths = (index.find(name, labels.image) for name in labels.stems or [stem(labels.image)])
        found.append(next(filter(None, paths), ''))
    return found


def _note_unlabelled(images: list[str], part: LabelFiles, context: Context) -> None:
    """An image's label file that was not recognised is damaged, and not absent."""
    kinds = {(os.path.dirname(file), Path(file).suffix) for file in part.files if part.format is not masks}
    files = {os.path.join(folder, stem(image) + suffix) for folder, suffix in kinds for image in images}
    raise_if_any(f'Some label files are not {part.format.NAME}', filter(os.path.isfile, sorted(files - {*part.files})))
    if images:
        context.notes.append(
            f'Not used, having no label file: {counted(len(images), "image")} ({some(images)}). Give an image with no '
            'objects an empty one.'
        )


def locate(
    found: list[ImageLabels], part: LabelFiles, path: str, images: str | None, targets: Sequence[str], context: Context
) -> None:
    """Give each of `found` its image's path. The images of one file, or of one folder of files, lie in one place."""
    groups: dict[str, list[ImageLabels]] = {}
    for labels in found:
        groups.setdefault('' if part.format in FILE_FOR_EACH_IMAGE else labels.file, []).append(labels)
    for group in groups.values():
        best = [''] * len(group)
        for places in [[images]] if images else filter(None, _places(group, part, path, targets, context)):
            best = max(best, _found_in(places, group, part, context), key=lambda paths: sum(map(bool, paths)))
            if all(best):
                break
        if missing := [labels for labels, image in zip(group, best, strict=True) if not image]:
            names = [os.path.basename(labels.image) for labels in missing]
            looked = images or 'their own folders or the target'
            raise MissingImages(f'The labels of {path} have no image in {looked}: {some(names, 10)}. {ADVICE}')
        if part.format in FILE_FOR_EACH_IMAGE and path not in part.files and places is not targets:
            _note_unlabelled(sorted(set(_pictures(places, part)) - set(best)), part, context)
        for labels, image in zip(group, best, strict=True):
            labels.image = image
