"""Which label files a path stands for, and in which format. Where that is in doubt, it is an error."""

import os
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from ..data.images import EXTENSIONS, list_folder
from ..data.names import some
from ..data.owned import file_digest
from ..errors import InputError
from . import coco, cvat, label_studio, label_studio_brushes, labelme, masks, picked, voc, yolo
from .archives import is_archive, unpacked

FORMATS = (label_studio, labelme, coco, cvat, voc, yolo, label_studio_brushes, masks)  # in the order they are asked
TOOLS_OWN = (label_studio, label_studio_brushes, labelme, cvat)
ANY_FORMAT = ', '.join(form.NAME for form in FORMATS)


class LabelFiles(NamedTuple):
    format: ModuleType
    root: str  # the folder in which they were found
    files: list[str]
    archive: str = ''  # that they were unpacked from


def files_in(folder: str | Path) -> list[str]:
    return [os.path.join(folder, name) for name in list_folder(folder).files]


def _by_format(root: str, files: Sequence[str]) -> list[LabelFiles]:
    found: dict[ModuleType, list[str]] = {}
    for file in files:
        if form := next((form for form in FORMATS if form.recognises(file, root)), None):
            found.setdefault(form, []).append(file)
    if masks in found:
        found[masks] = masks.surest(found[masks], root)
    if len(found) > 1 and yolo in found and not any(Path(file).read_bytes().strip() for file in found[yolo]):
        del found[yolo]  # an empty text file may be anything
    if label_studio in found:  # which holds the same regions, and names their images
        found.pop(label_studio_brushes, None)
    return [LabelFiles(form, root, files) for form, files in found.items()]


def _in_archive(archive: str) -> list[LabelFiles]:
    return [part._replace(archive=archive) for part in _in_folder(unpacked(archive))]


def _with_archives(found: list[LabelFiles], files: Sequence[str]) -> list[LabelFiles]:
    """Adds the labels of the archives among `files`, but for those that are also there unpacked."""

    def contents(parts: list[LabelFiles]) -> set[tuple[str, str]]:
        return {(os.path.basename(file), file_digest(file)) for part in parts for file in part.files}

    for archive in filter(is_archive, files):
        found = found + [part for part in _in_archive(archive) if not contents([part]) <= contents(found)]
    return found


def _in_picked_folder(folder: Path) -> list[LabelFiles]:
    """A tool's export, wherever it was put, takes the place of the predictions."""
    places = [folder, *filter(Path.is_dir, (folder / picked.CVAT, folder / picked.LABEL_STUDIO))]
    files = [file for place in places for file in files_in(place)]
    unchanged = picked.unchanged(files)
    own = [
        file
        for file in files
        if Path(file).is_relative_to(folder / picked.LABELS) and file.lower().endswith(EXTENSIONS)
    ]
    own += [file for file in files if file == str(folder / picked.ANNOTATIONS)]
    added = sorted(set(files) - set(own) - unchanged)
    exports, corrected = _with_archives(_by_format(str(folder), added), added), sorted(set(own) - unchanged)
    if exports and corrected:
        export = exports[0].archive or exports[0].files[0]
        raise InputError(f'{folder} has corrections both in {some(corrected)} and in {export}. Name the one to use.')
    unknown = [
        file for file in added if not file.lower().endswith(EXTENSIONS) or Path(file).parent.name != picked.IMAGES
    ]
    if unknown and not exports and not corrected:
        raise InputError(
            f"The labels in {folder} are still the model's predictions, and what was added is in no format that is "
            f'read ({ANY_FORMAT}): {some(unknown)}.'
        )
    return exports or _by_format(str(folder), own)


def _in_folder(folder: str) -> list[LabelFiles]:
    if picked.folder_of(folder) == Path(folder):
        return _in_picked_folder(Path(folder))
    files = files_in(folder)
    found = _by_format(folder, files)
    if not found and os.path.basename(folder).lower() in masks.FOLDERS:
        found = _all_masks(folder)
    return found or _with_archives([], files)


def _all_masks(folder: str) -> list[LabelFiles]:
    files = [file for file in files_in(folder) if file.lower().endswith(EXTENSIONS)]
    return [LabelFiles(masks, folder, files)] if files else []


def holds_labels(folder: str) -> bool:
    """Other than a model's predictions."""
    files = {part.archive or file for part in _in_folder(folder) for file in part.files}
    return bool(files - picked.unchanged(files))


def label_files(path: str, for_segmentor: bool, has_images: bool, notes: list[str]) -> list[LabelFiles]:
    """The labels that a file, an archive or a folder holds. All are of one format.

    Args:
        for_segmentor: whether masks are read, rather than shapes, where there are both.
        has_images: whether the images are known to be elsewhere, so that any pictures here are masks.
    """
    if is_archive(path):
        found = _in_archive(path)
    elif os.path.isdir(path):
        found = _in_folder(path)
    elif path.lower().endswith(yolo.YAML):
        found = [LabelFiles(yolo, os.path.dirname(path), [path])]
    else:
        found = _by_format(os.path.dirname(path), [path])
    if not found and has_images and for_segmentor and (is_archive(path) or os.path.isdir(path)):
        found = _all_masks(unpacked(path) if is_archive(path) else path)
    if not found:
        raise InputError(
            f'{path} holds no labels. These are read: {ANY_FORMAT}. Masks lie in labels/ beside images/, or are '
            'named before their images: LABELS IMAGES.'
        )
    preferred = [part for part in found if (part.format is masks) == for_segmentor] or found
    if len({part.format for part in preferred}) > 1:
        kinds = [f'{part.format.NAME} ({part.archive or part.files[0]})' for part in preferred]
        raise InputError(f'{path} holds labels as {" and as ".join(kinds)}. Name the ones to use.')
    # A data set often has masks for one task and boxes for the other. A tool's own files may be later corrections.
    if others := [part.format.NAME for part in found if part not in preferred and part.format in TOOLS_OWN]:
        notes.append(f'{path} is read as {preferred[0].format.NAME}, and not as {some(others)}.')
    return preferred
