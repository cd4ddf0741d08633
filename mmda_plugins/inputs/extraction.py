"""Turning the target's files that hold several images into folders of images, once."""

import os
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from mmcv.transforms import BaseTransform, LoadImageFromFile

from ..data.atomic import write_atomic
from ..data.cache import cached, file_digests
from ..data.derived import derived_folder
from ..data.image_info import image_infos
from ..data.images import TIFFS
from ..data.names import counted, printable, some
from ..errors import InputError, raise_if_any
from .stacks import stack_channels, write_pages
from .video import ANIMATIONS, is_animation, is_video, write_animation, write_frames

Kind = Literal['video', 'animation', 'stack']
# In each folder's name. A run that an earlier release began goes on with that release's frames, which lie beside these.
VERSION = 2
ADVICE = 'Copy such a file again, or move it away. `ffmpeg -i VIDEO mended.mp4` saves what can be read of a video.'


def kinds_of(paths: Sequence[str], loader: BaseTransform) -> dict[str, Kind]:
    """The files among `paths` that hold several images."""
    kinds: dict[str, Kind] = {path: 'video' for path in paths if is_video(path)}
    pictures = [path for path in paths if path.lower().endswith(ANIMATIONS)]
    animated = cached('animated', pictures, lambda index: ['', is_animation(pictures[index])])
    kinds.update((path, 'animation') for path, (_, answer) in zip(pictures, animated, strict=True) if answer)
    tiffs = [path for path in paths if path.lower().endswith(TIFFS)]
    counts = cached('stack', tiffs, lambda index: ['', stack_channels(tiffs[index])])
    stacks = {path: channels for path, (_, channels) in zip(tiffs, counts, strict=True) if channels}
    if type(loader) is not LoadImageFromFile:  # one of the user's own may read the pages as one image's channels
        loaded = zip(stacks.items(), image_infos(stacks, loader=loader), strict=True)
        stacks = {path: channels for (path, channels), image in loaded if image.grey or image.channels != channels}
    kinds.update((path, 'stack') for path in stacks)
    return kinds


def _extract(path: str, kind: Kind, frames: Path, fps: float) -> tuple[Path, str]:
    """The folder of a file's images, and any note on them. It is named after all that decides them."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        raise InputError(f'{path} cannot be read')
    digest = file_digests([path])[0]
    name = printable(os.path.basename(path))
    key = f'{digest[:12]}{zlib.crc32(name.encode()):08x}-' + ('pages' if kind == 'stack' else f'{fps:g}fps')
    derived = derived_folder(frames.absolute() / f'{key}-v{VERSION}')
    folder, note_file = derived.path / name, derived.path / '.note'
    if derived.complete and folder.is_dir() and note_file.exists():
        return folder, note_file.read_text()
    note_file.unlink(missing_ok=True)
    with derived.writing('*'):
        if kind == 'stack':
            note = write_pages(path, folder)
        elif kind == 'animation':
            note = write_animation(path, folder, fps)
        else:
            note = write_frames(path, folder, fps)
        write_atomic(note_file, note)
    return folder, note


def extract(kinds: dict[str, Kind], frames: Path, fps: float, notes: list[str]) -> dict[str, str]:
    """Write each file's images below `frames`. Returns the file that each folder came from, and adds to `notes`."""
    origins: dict[str, str] = {}
    remarks: dict[str, list[str]] = {}
    problems = []
    for path, kind in kinds.items():
        try:
            folder, note = _extract(path, kind, frames, fps)
        except InputError as error:
            problems.append(printable(str(error)))
            continue
        if str(folder) in origins:
            note = 'Skipped, as a copy of another file of that name'
        origins.setdefault(str(folder), path)
        if note:
            remarks.setdefault(note, []).append(path)
    raise_if_any('The target data cannot be used', problems, ADVICE)
    if videos := [path for path, kind in kinds.items() if kind != 'stack']:
        rate = '1 frame' if fps == 1 else f'{fps:g} frames'
        notes.append(f'Took {rate} a second of {counted(len(videos), "video")}: {some(videos)}.')
    if stacks := [path for path, kind in kinds.items() if kind == 'stack']:
        notes.append(f'Took each page of {counted(len(stacks), "TIFF stack")} as an image: {some(stacks)}.')
    notes += [f'{note}: {some(paths)}.' for note, paths in remarks.items()]
    return origins
