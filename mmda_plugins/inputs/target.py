"""The target's images: what the user meant by the folders, files and videos that they named."""

import hashlib
import json
import math
import os
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..data.atomic import write_atomic
from ..data.derived import derived_folder
from ..data.facts import Facts, facts_of
from ..data.folder import lineage, root_names
from ..data.images import EXTENSIONS, list_folder
from ..data.names import counted, printable, some
from ..data.pairing import stem
from ..errors import InputError, raise_if_any
from .pixels import pixel_problems
from .stock import Stock
from .video import VIDEOS, write_frames

SHORTEST_SIDE, LONGEST_RATIO = 8, 100  # beyond these, a resized image can have a side of no pixels
FEW_COLOURS = 64  # a mask has no more, on the grid where they are counted, and a photograph has far more
LISTED = 12  # names that a config may skip; more go in a file
MASK_WORDS = re.compile(
    r'(?<![a-z])(labels?|masks?|annotations?|ann_dir|gt|gtfine|gtcoarse|ground.?truth|segmentation(class|object))(?![a-z])'
)
OTHER_PICTURES = (
    '.heic',
    '.heif',
    '.avif',
    '.gif',
    '.dcm',
    '.nii',
    '.gz',
    '.jp2',
    '.dng',
    '.cr2',
    '.nef',
    '.exr',
    '.npy',
    '.zip',
)


class TargetImage(NamedTuple):
    path: str
    name: str  # unique, relative, and valid UTF-8
    folder: str  # by which images are grouped


@dataclass
class Target:
    images: list[TargetImage]
    notes: list[str]
    roots: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # names of images and whole folders, as `ImageFolder` takes them
    contents: list[str] = field(default_factory=list)  # a digest of each image
    frames: Path = Path()

    def dataset(self, pipeline: list[dict]) -> dict:
        """A short `ImageFolder` config of just these images. A long list of names to skip is saved under `frames`."""
        config = dict(type='ImageFolder', root=self.roots if self.roots[1:] else self.roots[0], pipeline=pipeline)
        if len(self.skipped) <= LISTED:
            return dict(config, skip=self.skipped) if self.skipped else config
        text = json.dumps(self.skipped, indent=0)
        digest = hashlib.sha256(text.encode()).hexdigest()
        derived = derived_folder(self.frames.absolute() / f'{digest[:12]}-skipped')
        if not (file := derived.path / 'names.json').exists():
            with derived.writing('*'):
                write_atomic(file, text)
        return dict(config, skip=str(file))

    def digest(self) -> str:
        """Of the images' names and contents, wherever they lie."""
        return hashlib.sha256(json.dumps([[image.name for image in self.images], self.contents]).encode()).hexdigest()


def _roots(paths: Sequence[str]) -> list[str]:
    """The paths, absolute, without those that another of them already covers."""
    given = {os.path.realpath(path): path for path in (os.path.abspath(os.path.expanduser(path)) for path in paths)}
    problems = []
    for path in given.values():
        if not os.path.exists(path):
            problems.append(f'{path} is {"a link that leads nowhere" if os.path.islink(path) else "not there"}')
        elif os.path.isfile(path) and not path.lower().endswith(EXTENSIONS + VIDEOS):
            problems.append(
                f'{path} is not a folder, an image ({" ".join(EXTENSIONS)}) or a video ({" ".join(VIDEOS)})'
            )
    raise_if_any('The target cannot be used', problems if given else ['no folder or file is named'])
    return [path for real, path in given.items() if not any(str(above) in given for above in Path(real).parents)]


def _list(given: list[str], frames: Path, fps: float, notes: list[str]) -> dict[str, list[str]]:
    """The names below each root, with a folder of frames for each video. An image file has the one name ''."""
    found, videos = {}, [path for path in given if os.path.isfile(path) and path.lower().endswith(VIDEOS)]
    for root in given:
        if os.path.isdir(root):
            listing = list_folder(root)
            found[root] = listing.ending(EXTENSIONS)
            videos += [os.path.join(root, name) for name in listing.ending(VIDEOS)]
            for reason, names in (
                ('as mmda wrote them', listing.ours),
                ('as they cannot be read', listing.unreadable),
                ('as their format is not read', listing.ending(OTHER_PICTURES)),
            ):
                if names:
                    notes.append(f'Skipped in {root}, {reason}: {some(names)}.')
            if not found[root] and not listing.ending(VIDEOS):
                raise InputError(
                    ' '.join(
                        [
                            f'{root} holds no images (looked for {" ".join(EXTENSIONS)} and videos, at any depth).',
                            *notes,
                        ]
                    )
                )
        elif root not in videos:
            found[root] = ['']
    for video in videos:
        folder = str(write_frames(video, frames, fps))
        found[folder] = list_folder(folder).files
    if videos:
        notes.append(
            f'Took {fps:g} frame{"s" * (fps != 1)} a second of {counted(len(videos), "video")}: {some(videos)}.'
        )
    return {root: names for root, names in found.items() if names}


def _masks(images: dict[str, Facts], places: dict[str, str]) -> set[str]:
    """Images of few colours are masks if their names say so, if they are mostly flat and lie beside a photograph of
    their name and size, or if they are flat greys too dark to be anything but class numbers."""
    if all(image.colours > FEW_COLOURS for image in images.values()):
        return set()
    photos = {(stem(name), image.width, image.height) for name, image in images.items() if image.colours > FEW_COLOURS}
    found = set()
    for name, image in images.items():
        if image.colours > FEW_COLOURS:
            continue
        stems = (stem(name), stem(stem(name)), re.sub(r'[_-][^_-]*$', '', stem(name)))
        has_photo = any((other, image.width, image.height) in photos for other in stems)
        numbers = image.grey and image.stored_bits == 8 and 0 < image.high < 32
        is_jpeg = name.lower().endswith(('.jpg', '.jpeg', '.jfif'))  # which flattens a dark photograph too
        so_called = MASK_WORDS.search(places[name].lower()) and (not is_jpeg or image.high == 255)
        if so_called or not is_jpeg and 0.6 < image.flat < 1 and (has_photo or numbers):
            found.add(name)
    return found


def _collapse(skipped: set[str], kept: Collection[str]) -> list[str]:
    """The shortest list that covers `skipped`: a folder stands for its images if none of them is kept."""
    needed = {folder for parent in set(map(os.path.dirname, kept)) for folder in lineage(parent)}
    return sorted({next(part for part in lineage(name) if part not in needed) for name in skipped})


def find_target(
    paths: Sequence[str], stock: Stock, frames: Path, exclude: Collection[str] = (), fps: float = 1.0
) -> Target:
    """The usable images of `paths`, as the config's loader reads them.

    Args:
        frames: where the frames of videos are written.
        exclude: labelled test images. Those with the same pixels are left out, unless that would leave none.
        fps: how many frames of each second of a video are taken.
    """
    if not 0 < fps < math.inf:
        raise InputError(f'The frames to take of each second must be a number above 0, not {fps}.')
    notes: list[str] = []
    listed = _list(_roots([str(path) for path in paths]), frames, fps, notes)
    files, places, folders = {}, {}, {}
    for (root, names), start in zip(listed.items(), root_names(list(listed)), strict=True):
        for below in names:
            name = os.path.join(start, below) if below else start
            files[name] = os.path.join(root, below) if below else root
            places[name] = os.path.join(os.path.basename(root), below)
            folders[name] = os.path.dirname(name) or os.path.basename(os.path.dirname(files[name]))
    loader = stock.image_loader()
    images = dict(zip(files, facts_of(files.values(), loader=loader), strict=True))
    problems = (printable(f'{files[name]} {image.problem}') for name, image in images.items() if image.problem)
    raise_if_any('The target data cannot be used', problems)

    def leave_out(names: Collection[str], what: str) -> None:
        if names:
            notes.append(f'Left out of the target, {what}: {counted(len(names), "file")} ({some(sorted(names))}).')
        for name in names:
            del images[name]

    leave_out(_masks(images, places), 'as masks')
    sides = {name: sorted((image.width, image.height)) for name, image in images.items()}
    slivers = [name for name, (short, long) in sides.items() if short < SHORTEST_SIDE or long > LONGEST_RATIO * short]
    leave_out(slivers, f'as under {SHORTEST_SIDE} pixels across, or over {LONGEST_RATIO} times as long as wide')
    if images:
        raise_if_any(
            'The target data cannot be used', pixel_problems(stock, {files[name]: images[name] for name in images})
        )
    leave_out([name for name, image in images.items() if image.flat == 1], 'as blank, of one colour')
    if not images:
        raise InputError(' '.join([f'No image of the target is left in {some(paths)}.', *notes]))
    tested = {image.digest for image in facts_of(exclude, loader=loader)}
    held_out = [name for name, image in images.items() if image.digest in tested]
    if len(held_out) < len(images):
        leave_out(held_out, 'as labelled test images')
    else:
        notes.append(
            'Every target image is also a labelled test image. They are used without their labels, so the score is for '
            'these very images, and may be higher than on new ones.'
        )
    counts = Counter(folders[name] for name in images)
    where = some([f'{count:,} in {folder}' for folder, count in counts.items()], 8)
    notes.insert(0, f'Found {counted(len(images), "target image")}: {where}.')
    return Target(
        [TargetImage(files[name], printable(name), printable(folders[name])) for name in images],
        [printable(note) for note in notes],
        list(listed),
        _collapse(files.keys() - images.keys(), images),
        [image.digest for image in images.values()],
        frames,
    )
