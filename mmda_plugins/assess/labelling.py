"""`mmda predict` and `mmda pick`."""

import contextlib
import itertools
import json
import os
import posixpath
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..data.atomic import atomic_path, write_atomic
from ..data.names import counted, printable, some
from ..data.owned import OwnedFolder, file_digest
from ..data.paths import PathLike, all_absolute, lies_in
from ..data.terminal import progress, quiet
from ..data.workers import in_background
from ..engine.provenance import Learned, tile_digests, trained_on
from ..engine.safe_load import load_checkpoint
from ..engine.weights import plain_weights
from ..errors import InputError, raise_if_any
from ..formats.picked import CHOSEN, CVAT, IMAGES, LABEL_STUDIO, OUTPUTS
from ..formats.writing import Entry, is_huge
from ..inputs.classes import check_outputs, class_names
from ..inputs.cutting import cut_tiles
from ..inputs.target import Target, TargetImage, find_target
from ..inputs.usage import Usage
from ..inputs.user_config import UserConfig, read_user_config
from .changes import random_images
from .drawing import colour_of
from .inference import SCORE_THR, Predictor
from .output_folder import claimed, replacing
from .selection import image_features, representatives
from .shrinking import check_scale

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
    predictor: Predictor
    numbers: list[int]  # each output's category id, or its value in a mask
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
    usage: Usage,
) -> Iterator[_Job]:
    if not 0 <= score_thr <= 1:
        raise InputError(f'The score threshold is {score_thr}; it must be from 0 to 1.')
    inputs = all_absolute([config, checkpoint]) + all_absolute(target)
    with claimed(out, OUTPUTS, inputs, overwrite) as owned, tempfile.TemporaryDirectory() as frames:
        # An export from a labelling tool may lie anywhere in the folder, and needs the images beside it.
        others = [path.name for path in owned.path.iterdir() if path.name not in OUTPUTS and path.name[0] != '.']
        raise_if_any(f'{owned.path} holds files that mmda did not write', sorted(others), 'Name an empty folder.')
        with quiet():
            user_config = read_user_config(inputs[0], dict(cfg_options or {})).used(usage)
            loaded = load_checkpoint(inputs[1])
            classes = class_names(user_config, loaded)
            network = user_config.build_network(plain_weights(loaded), inputs[1])
            check_outputs(user_config, network, classes, loaded)
            job = _Job(
                user_config,
                Predictor(user_config, classes, dict(model=network)),
                user_config.datasets.stored_numbers(classes),
                trained_on(loaded),
                find_target(inputs[2:], user_config, Path(frames), fps=fps),
                Path(frames),
                owned,
            )
            check_scale(user_config, classes, plain_weights(loaded), job.target, job.target.notes)
        del loaded, network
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


def _copy(path: str, place: str) -> None:
    with atomic_path(place) as partial:
        shutil.copyfile(path, partial)


def _write(
    job: _Job, images: dict[str, str], copied: set[str], score_thr: float, tile: int | None, notes: list[str]
) -> Predictions:
    """Predict on `images`, which are paths by name. Those named in `copied` are put in the folder too."""
    folder, task, chosen = job.owned.path, job.user_config.task, job.predictor.chosen
    chosen, too_large = replace(chosen, names=[printable(name) for name in chosen.names]), []
    places = {name: str(folder / IMAGES / name) if name in copied else path for name, path in images.items()}
    root = Path(os.path.commonpath({os.path.dirname(place) for place in places.values()})).parent
    entries = [
        Entry(name, stem, os.path.relpath(places[name], root))
        for name, stem in zip(images, mask_stems(list(images)), strict=True)
    ]
    found = np.zeros(len(chosen.names))
    with replacing(job.owned, OUTPUTS), contextlib.ExitStack() as stack:
        if not job.predictor.chosen.is_all:
            members = [chosen.model_classes[label] for own in chosen.members for label in own]
            write_atomic(folder / CHOSEN, json.dumps(members))
        writers = task.writers(folder, chosen, job.numbers, [colour_of(label) for label in range(len(found))])
        add_own, *add_for_tools = (
            stack.enter_context(in_background(stack.enter_context(writer)))
            for writer in (writers.own, *writers.for_tools)
        )
        rows = zip(entries, job.predictor(images.values(), score_thr=score_thr, tile=tile), strict=True)
        for entry, row in progress(rows, 'Predicting', len(entries)):
            if entry.name in copied:
                _copy(images[entry.name], places[entry.name])
            prediction = row.pop('model')
            found += prediction.amounts(len(found))
            add_own(entry, prediction)
            if is_huge(prediction):
                too_large.append(entry.name)
                continue
            for add in add_for_tools:
                add(entry, prediction)
    if too_large:
        notes.append(
            f'Too large for a labelling tool, and not in its files: {some(too_large)}. `mmda pick` gives tiles.'
        )
    return Predictions(
        folder,
        folder / task.labels_name,
        {name: places[name] if lies_in(path, job.frames) else path for name, path in images.items()},
        [chosen.names[label] for label in np.flatnonzero(found == 0)],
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
    tile: int | None = None,
    classes: Sequence[str] = (),
    amp: bool = False,
) -> Predictions:
    """Write the model's predictions on every target image to `out`, as a COCO file or as masks.

    Args:
        target: folders, images or videos, of which `fps` frames a second are taken. Those are written too.
        score_thr: the score from which a box is written.
        overwrite: replace earlier predictions in `out`, unless they have been corrected.
        tile: read each image in overlapping tiles with this side. With 0 it is read whole, however much it is shrunk.
        classes: the classes to keep, such as ['person', 'vehicle=car,truck'].
        amp: mixed precision.
    """
    usage = Usage(tile, classes, amp)
    with _opened(config, checkpoint, target, out, score_thr, overwrite, cfg_options, fps, usage) as job:
        images = {_name_on_disk(image): image.path for image in job.target.images}
        frames = {name for name, path in images.items() if lies_in(path, job.frames)}
        return _write(job, images, frames, score_thr, tile, [])


def _choose(job: _Job, count: int, notes: list[str]) -> list[TargetImage]:
    pool = random_images(job.target.images, POOL)
    if len(pool) < len(job.target.images):
        notes.append(f'Picking among a random {len(pool):,} of the {len(job.target.images):,} images.')
    by_digest = {file_digest(image.path): image for image in pool}  # copies of one file count once
    pool, learned = list(by_digest.values()), Learned(job.trained_on)
    digests = [{digest, *tile_digests(image.path, image.size)} for digest, image in by_digest.items()]
    labelled = [number for number, own in enumerate(digests) if learned.covers(own)]
    if labelled:
        notes.append(f'Passing over {counted(len(labelled), "image")} that the model was trained on, with labels.')
    if count > len(pool) - len(labelled):
        raise InputError(
            f'Cannot pick {count} images: the target has {len(pool) - len(labelled)} different ones whose labels the '
            'model has not been trained on.'
        )
    features = image_features(job.predictor, [image.path for image in pool])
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
    tile: int | None = None,
    classes: Sequence[str] = (),
    amp: bool = False,
) -> Predictions:
    """Copy the `count` images most worth labelling to `out`, with the model's predictions to correct.

    Args:
        target: folders, images or videos, of which `fps` frames a second are taken.
        score_thr: the score from which a box is written.
        overwrite: replace an earlier pick in `out`, unless it has been corrected.
        tile: pick tiles with this side, in place of whole images.
        classes, amp: as for `predict`.
    """
    if not 1 <= count <= MOST_PICKS:
        raise InputError(f'Cannot pick {count} images: the count must be from 1 to {MOST_PICKS}.')
    usage = Usage(tile, classes, amp)
    with _opened(config, checkpoint, target, out, score_thr, overwrite, cfg_options, fps, usage) as job:
        notes: list[str] = []
        job = replace(job, target=cut_tiles(job.target, job.user_config, POOL))
        chosen = _choose(job, count, notes)
        # In one folder, since labelling tools drop the folders of uploaded files.
        stems = unique([image.flat_stem(200) for image in chosen])
        images = {
            stem + posixpath.splitext(image.name)[1]: image.path for stem, image in zip(stems, chosen, strict=True)
        }
        return _write(job, images, set(images), score_thr, None, notes)
