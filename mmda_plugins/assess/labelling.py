"""`mmda predict` and `mmda pick`."""

import contextlib
import itertools
import os
import posixpath
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.model import BaseModel

from ..data.atomic import atomic_path
from ..data.names import counted, printable, some
from ..data.owned import OwnedFolder, file_digest
from ..data.paths import PathLike, all_absolute, lies_in
from ..data.terminal import progress, quiet
from ..engine.provenance import trained_on
from ..engine.safe_load import load_checkpoint
from ..engine.weights import plain_weights
from ..errors import InputError, raise_if_any
from ..formats.picked import CVAT, IMAGES, LABEL_STUDIO, OUTPUTS
from ..formats.writing import Entry
from ..inputs.classes import check_outputs, class_names
from ..inputs.target import Target, TargetImage, find_target
from ..inputs.user_config import UserConfig, read_user_config
from .changes import random_images
from .drawing import SIDE, colour_of
from .inference import SCORE_THR, Predictor
from .output_folder import claimed, replacing
from .selection import image_features, representatives

POOL, MOST_PICKS = 4000, 1000  # images that `pick` chooses among, and that it gives


@dataclass(frozen=True)
class Predictions:
    folder: Path
    labels: Path  # the COCO file, or the folder of masks
    images: dict[str, str]  # each image's original path, by its name in the labels
    classes_not_found: list[str]
    document_root: Path  # the folder that Label Studio must serve
    notes: list[str]

    def summary(self) -> list[str]:
        lines = [*self.notes, f'Wrote the predictions for {counted(len(self.images), "image")} to {self.labels}.']
        if self.classes_not_found:
            lines.append(f'The model found no {some(self.classes_not_found, 10)} in them.')
        lines += [
            f'For CVAT: {self.folder / CVAT}',
            f'For Label Studio: {self.folder / LABEL_STUDIO}, with {self.document_root} as its document root',
        ]
        return [printable(line) for line in lines]


@dataclass(frozen=True)
class _Job:
    user_config: UserConfig
    classes: list[str]
    numbers: list[int]  # each class's category id, or its value in a mask
    network: BaseModel
    trained_on: frozenset[str]
    target: Target
    frames: Path  # a temporary folder with the frames of any videos
    owned: OwnedFolder


@contextlib.contextmanager
def _opened(
    config: PathLike,
    checkpoint: PathLike,
    target: PathLike | Sequence[PathLike],
    out: PathLike,
    score_thr: float,
    overwrite: bool,
    cfg_options: Mapping[str, Any] | None,
    fps: float,
) -> Iterator[_Job]:
    if not 0 <= score_thr <= 1:
        raise InputError(f'The score threshold is {score_thr}; it must be from 0 to 1.')
    inputs = all_absolute([config, checkpoint]) + all_absolute(target)
    with claimed(out, OUTPUTS, inputs, overwrite) as owned, tempfile.TemporaryDirectory() as frames:
        # An export from a labelling tool may lie anywhere in the folder, and needs the images beside it.
        others = [path.name for path in owned.path.iterdir() if path.name not in OUTPUTS and path.name[0] != '.']
        raise_if_any(f'{owned.path} holds files that mmda did not write', sorted(others), 'Name an empty folder.')
        with quiet():
            user_config, loaded = read_user_config(inputs[0], dict(cfg_options or {})), load_checkpoint(inputs[1])
            classes, network = (
                class_names(user_config, loaded),
                user_config.build_network(plain_weights(loaded), inputs[1]),
            )
            check_outputs(user_config, network, classes, loaded)
            job = _Job(
                user_config,
                [printable(str(name)) for name in classes],
                user_config.datasets.stored_numbers(classes),
                network,
                trained_on(loaded),
                find_target(inputs[2:], user_config, Path(frames), fps=fps),
                Path(frames),
                owned,
            )
        del loaded
        yield job


def unique(stems: Sequence[str]) -> list[str]:
    """The stems, with -2, -3 ... after any that came before. Case does not count, as on many disks."""
    own, result = {stem.casefold() for stem in stems}, []
    given: set[str] = set()
    for stem in stems:
        if stem.casefold() in given:
            stem = next(new for n in itertools.count(2) if (new := f'{stem}-{n}').casefold() not in own | given)
        given.add(stem.casefold())
        result.append(stem)
    return result


def mask_stems(names: Sequence[str]) -> list[str]:
    """Each name without its extension, which stays where two images differ in nothing else."""
    stems = [posixpath.splitext(name)[0] for name in names]
    uses = Counter(stem.casefold() for stem in stems)
    return unique([stem if uses[stem.casefold()] == 1 else name for stem, name in zip(stems, names, strict=True)])


def _write(job: _Job, images: dict[str, str], copied: set[str], score_thr: float, notes: list[str]) -> Predictions:
    """Predict on `images`, which are paths by name. Those named in `copied` are put in the folder too."""
    folder, task, found = job.owned.path, job.user_config.task, np.zeros(len(job.classes))
    predictor = Predictor(job.user_config, len(job.classes), score_thr=score_thr)
    places = {name: str(folder / IMAGES / name) if name in copied else path for name, path in images.items()}
    root = Path(os.path.commonpath({os.path.dirname(place) for place in places.values()})).parent
    entries = [
        Entry(name, stem, os.path.relpath(places[name], root))
        for name, stem in zip(images, mask_stems(list(images)), strict=True)
    ]
    with replacing(job.owned, OUTPUTS), contextlib.ExitStack() as stack:
        colours = [colour_of(label) for label in range(len(job.classes))]
        writers = [stack.enter_context(writer) for writer in task.writers(folder, job.classes, job.numbers, colours)]
        for entry in progress(entries, 'Predicting'):
            if entry.name in copied:
                with atomic_path(places[entry.name]) as partial:
                    shutil.copyfile(images[entry.name], partial)
            (prediction,) = predictor(images[entry.name], job.network)
            found += prediction.amounts(len(job.classes))
            for add in writers:
                add(entry, prediction)
    return Predictions(
        folder,
        folder / task.labels_name,
        {name: places[name] if lies_in(path, job.frames) else path for name, path in images.items()},
        [job.classes[label] for label in np.flatnonzero(found == 0)],
        root,
        [*job.target.notes, *notes],
    )


def _name_on_disk(image: TargetImage) -> str:
    """The image's name with any bytes that are not UTF-8 as they are, so that it leads to the file."""
    tail = '/'.join(Path(image.path).parts[-len(Path(image.name).parts) :])
    return tail if printable(tail) == image.name else image.name


def predict(
    config: PathLike,
    checkpoint: PathLike,
    target: PathLike | Sequence[PathLike],
    out: PathLike,
    score_thr: float = SCORE_THR,
    overwrite: bool = False,
    cfg_options: Mapping[str, Any] | None = None,
    fps: float = 1.0,
) -> Predictions:
    """Write the model's predictions on every target image to `out`, as a COCO file or as masks.

    Args:
        target: folders, images or videos, of which `fps` frames a second are taken. Those are written too.
        score_thr: the score from which a box is written.
        overwrite: replace earlier predictions in `out`, unless they have been corrected.
    """
    with _opened(config, checkpoint, target, out, score_thr, overwrite, cfg_options, fps) as job:
        images = {_name_on_disk(image): image.path for image in job.target.images}
        frames = {name for name, path in images.items() if lies_in(path, job.frames)}
        return _write(job, images, frames, score_thr, [])


def _choose(job: _Job, count: int, notes: list[str]) -> list[TargetImage]:
    pool = random_images(job.target.images, POOL)
    if len(pool) < len(job.target.images):
        notes.append(f'Picking among a random {len(pool):,} of the {len(job.target.images):,} images.')
    by_digest = {file_digest(image.path): image for image in pool}  # copies of one file count once
    pool, labelled = list(by_digest.values()), [n for n, digest in enumerate(by_digest) if digest in job.trained_on]
    if labelled:
        notes.append(f'Passing over {counted(len(labelled), "image")} that the model was trained on, with labels.')
    if count > len(pool) - len(labelled):
        raise InputError(
            f'Cannot pick {count} images: the target has {len(pool) - len(labelled)} different ones whose labels the '
            'model has not been trained on.'
        )
    features = image_features(
        job.network, Predictor(job.user_config, len(job.classes), SIDE), [image.path for image in pool]
    )
    return [pool[index] for index in representatives(features, count, labelled)]


def pick(
    config: PathLike,
    checkpoint: PathLike,
    target: PathLike | Sequence[PathLike],
    count: int,
    out: PathLike,
    score_thr: float = SCORE_THR,
    overwrite: bool = False,
    cfg_options: Mapping[str, Any] | None = None,
    fps: float = 1.0,
) -> Predictions:
    """Copy the `count` images most worth labelling to `out`, with the model's predictions to correct.

    Args:
        target: folders, images or videos, of which `fps` frames a second are taken.
        score_thr: the score from which a box is written.
        overwrite: replace an earlier pick in `out`, unless it has been corrected.
    """
    if not 1 <= count <= MOST_PICKS:
        raise InputError(f'Cannot pick {count} images: the count must be from 1 to {MOST_PICKS}.')
    with _opened(config, checkpoint, target, out, score_thr, overwrite, cfg_options, fps) as job:
        notes: list[str] = []
        chosen = _choose(job, count, notes)
        # In one folder, since labelling tools drop the folders of uploaded files.
        parts = [posixpath.splitext(image.name.replace('/', '_')) for image in chosen]
        stems = unique([stem.encode()[-200:].decode(errors='ignore').lstrip('.') for stem, _ in parts])
        images = {stem + part[1]: image.path for stem, part, image in zip(stems, parts, chosen, strict=True)}
        return _write(job, images, set(images), score_thr, notes)
