"""The target's images: what the user meant by the folders, files and videos that they named."""

import hashlib
import json
import math
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..data.atomic import write_atomic
from ..data.derived import derived_folder
from ..data.folder import lineage, root_names
from ..data.image_info import TOO_LARGE, ImageInfo, examine, image_infos
from ..data.images import EXTENSIONS, Listing, huge_tiff_size, list_folder
from ..data.names import counted, printable, some
from ..data.pairing import stem
from ..data.paths import all_absolute
from ..data.pictures import spread
from ..data.tiles import Frame, Window, windows
from ..errors import InputError, raise_if_any
from .extraction import Kind, extract, kinds_of
from .pixels import pixel_problems
from .user_config import UserConfig
from .video import VIDEOS

SHORTEST_SIDE, LONGEST_RATIO = 8, 100  # beyond these, a resized image can have a side of no pixels
FEW_COLOURS = 64  # a mask has no more, on the grid where they are counted, and a photograph has far more
SAMPLED_WINDOWS, SAMPLED_SIDE = 23, 256  # of a huge TIFF, by which its depth and channels are checked
LISTED = 12  # names in a note, and in a config's list of those to skip; a longer list goes in a file
MASK_WORDS = re.compile(
    r'(?<![a-z])(labels?|masks?|annotations?|ann_dir|gt|gtfine|gtcoarse|ground.?truth|segmentation(class|object))(?![a-z])'
)


class TargetImage(NamedTuple):
    path: str
    name: str  # unique, relative, and valid UTF-8
    folder: str  # by which images are grouped
    size: tuple[int, int] = (0, 0)  # height and width

    def flat_stem(self, most_bytes: int) -> str:
        """The end of its name, without folders or extension, to name a file that is not hidden."""
        flat = os.path.splitext(self.name)[0].replace('/', '_')
        return flat.encode()[-most_bytes:].decode(errors='ignore').lstrip('.')


@dataclass
class Target:
    images: list[TargetImage]
    notes: list[str]
    roots: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # names of images and whole folders, as `ImageFolder` takes them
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


def _roots(paths: Sequence[str]) -> list[str]:
    """The paths, absolute, without those that another of them already covers."""
    given = {os.path.realpath(path): path for path in all_absolute(paths)}
    problems = []
    for path in given.values():
        if not os.path.exists(path):
            problems.append(f'{path} is {"a link that leads nowhere" if os.path.islink(path) else "not there"}')
    raise_if_any('The target cannot be used', problems if given else ['no folder or file is named'])
    return [path for real, path in given.items() if not any(str(above) in given for above in Path(real).parents)]


def _by_extension(names: list[str]) -> list[str]:
    """One entry for each extension, so that a few photographs are not lost among many side files."""
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(os.path.splitext(name)[1].lower(), []).append(name)
    return [f'{first} and {len(rest):,} more like it' if rest else first for first, *rest in groups.values()]


def _skipped(root: str, listing: Listing, used: Collection[str]) -> Iterator[str]:
    """Notes on all that lies in a folder and is not used."""
    unused = [name for name in listing.files if os.path.join(root, name) not in used]
    for reason, names in (
        ('as mmda wrote them', listing.ours),
        ('as they cannot be read', listing.unreadable),
        ('as their format is not read', _by_extension(unused)),
        ('as hidden', _by_extension(listing.hidden)),
        ('as links to a folder above, or to one already searched', listing.repeated),
    ):
        if names:
            yield f'Skipped in {root}, {reason}: {some(names, LISTED)}.'


def _list(given: list[str], user_config: UserConfig, notes: list[str]) -> tuple[dict[str, list[str]], dict[str, Kind]]:
    """The names of the image files below each root, and the files that hold several images.

    A root that is an image file has the one name ''.
    """
    listings = {root: list_folder(root) for root in given if os.path.isdir(root)}
    below = {root: listings[root].files if root in listings else [''] for root in given}
    paths = {root: [_join(root, name) for name in names] for root, names in below.items()}
    kinds = kinds_of([path for root in given for path in paths[root]], user_config.image_loader())
    found, problems = {}, []
    for root in given:
        used = {path for path in paths[root] if path in kinds or path.lower().endswith(EXTENSIONS)}
        skipped = list(_skipped(root, listings[root], used)) if root in listings else []
        notes += skipped
        if not used and root in listings:
            looked_for = f'looked for {" ".join(EXTENSIONS)} and videos, at any depth'
            problems.append(' '.join([f'{root} holds no images ({looked_for}).', *skipped]))
        elif not used:
            problems.append(
                f'{root} is not a folder, an image ({" ".join(EXTENSIONS)}) or a video ({" ".join(VIDEOS)})'
            )
        elif any(path not in kinds for path in used):
            found[root] = [name for name in below[root] if _join(root, name).lower().endswith(EXTENSIONS)]
    raise_if_any('The target cannot be used', map(printable, problems))
    return found, kinds


def _join(start: str, below: str) -> str:
    return os.path.join(start, below) if below else start


def _masks(images: dict[str, ImageInfo], places: dict[str, str]) -> set[str]:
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


def _huge_info(path: str, user_config: UserConfig) -> ImageInfo:
    """Of a TIFF that is read by window. The richest of some windows stands for it. It is never a mask, or blank."""
    frame = Frame(path, user_config.image_loader())
    sample = os.path.join(user_config.scratch.name, os.path.basename(path))

    def examined(window: Window) -> ImageInfo:
        frame.save_window(window, sample)
        return examine(sample, 'image', frame.loader)

    places = spread(windows(frame.size, SAMPLED_SIDE), SAMPLED_WINDOWS)
    info = examined(max(places, key=lambda window: examined(window).colours))
    if info.problem:
        return info
    problems = pixel_problems(user_config, {sample: info})
    raise_if_any('The target data cannot be used', (problem.replace(sample, path) for problem in problems))
    return info._replace(height=frame.size[0], width=frame.size[1], colours=FEW_COLOURS + 1, flat=0.0, digest=path)


def _collapse(skipped: set[str], kept: Collection[str]) -> list[str]:
    """The shortest list that covers `skipped`: a folder stands for its images if none of them is kept."""
    needed = {folder for parent in set(map(os.path.dirname, kept)) for folder in lineage(parent)}
    return sorted({next(part for part in lineage(name) if part not in needed) for name in skipped})


def find_target(
    paths: Sequence[str], user_config: UserConfig, frames: Path, exclude: Collection[str] = (), fps: float = 1.0
) -> Target:
    """The usable images of `paths`, as the config's loader reads them.

    Args:
        frames: where the frames of videos and the pages of TIFF stacks are written.
        exclude: labelled test images. Those with the same pixels are left out, unless that would leave none.
        fps: how many frames of each second of a video are taken.
    """
    if not 0 < fps < math.inf:
        raise InputError(f'The frames to take of each second must be a number above 0, not {fps}.')
    notes: list[str] = []
    listed, kinds = _list(_roots(paths), user_config, notes)
    origins = extract(kinds, frames, fps, notes)
    listed.update((folder, list_folder(folder).files) for folder in origins)
    # `name` is what an `ImageFolder` calls an image. The user knows it by `title`, after the file that it came from.
    starts = root_names(list(listed))
    headings = root_names([origins.get(root, root) for root in listed]) if len(listed) > 1 else starts
    files, places, titles, extracted = {}, {}, {}, set()
    for (root, names), start, heading in zip(listed.items(), starts, headings, strict=True):
        place = os.path.basename(root)
        if root in origins:  # a stack of masks may be known by the folder that it lay in
            place = os.path.join(Path(origins[root]).parent.name, place)
        for below in names:
            name, path = _join(start, below), _join(root, below)
            if path in kinds:
                extracted.add(name)
            else:
                files[name], places[name], titles[name] = path, os.path.join(place, below), _join(heading, below)
    loader = user_config.image_loader()
    images = dict(zip(files, image_infos(files.values(), loader=loader), strict=True))
    huge = {name: files[name] for name, image in images.items() if image.problem and huge_tiff_size(files[name])}
    if user_config.usage.tile:
        images.update((name, _huge_info(path, user_config)) for name, path in huge.items())
    problems = (printable(f'{files[name]} {image.problem}') for name, image in images.items() if image.problem)
    too_large = any(image.problem == TOO_LARGE for image in images.values())
    raise_if_any(
        'The target data cannot be used', problems, 'With --tile SIZE, a TIFF may be of any size.' if too_large else ''
    )

    def leave_out(names: Collection[str], what: str) -> None:
        if names:
            which = some(sorted(titles[name] for name in names))
            notes.append(f'Left out of the target, {what}: {counted(len(names), "file")} ({which}).')
        for name in names:
            del images[name]

    leave_out(_masks(images, places), 'as masks')
    longest = user_config.usage.tile or math.inf
    sides = {name: sorted(min(side, longest) for side in (info.width, info.height)) for name, info in images.items()}
    slivers = [name for name, (short, long) in sides.items() if short < SHORTEST_SIDE or long > LONGEST_RATIO * short]
    leave_out(slivers, f'as under {SHORTEST_SIDE} pixels across, or over {LONGEST_RATIO} times as long as wide')
    if loadable := {files[name]: image for name, image in images.items() if name not in huge}:
        raise_if_any('The target data cannot be used', pixel_problems(user_config, loadable))
    leave_out([name for name, image in images.items() if image.flat == 1], 'as blank, of one colour')
    if not images:
        raise InputError(' '.join([f'No image of the target is left in {some(paths)}.', *notes]))
    tested = {image.digest for image in image_infos(exclude, loader=loader)}
    held_out = [name for name, image in images.items() if image.digest in tested]
    if len(held_out) < len(images):
        leave_out(held_out, 'as labelled test images')
    else:
        notes.append(
            'Every target image is also a labelled test image. They are used without their labels, so the score is for '
            'these very images, and may be higher than on new ones.'
        )
    folders = {name: os.path.dirname(titles[name]) or Path(files[name]).parent.name for name in images}
    counts = Counter(folders.values())
    where = some([f'{count:,} in {folder}' for folder, count in counts.items()], 8)
    notes.insert(0, f'Found {counted(len(images), "target image")}: {where}.')
    return Target(
        [
            TargetImage(files[name], printable(titles[name]), printable(folders[name]), (image.height, image.width))
            for name, image in images.items()
        ],
        [printable(note) for note in notes],
        list(listed),
        _collapse(extracted | (files.keys() - images.keys()), images),
        frames,
    )
