"""Reading and checking everything that a run is given. `mmda check` and `mmda adapt` both call this."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mmengine.model import BaseModel

from ..data.names import counted, printable, some
from ..engine.provenance import Learned, image_digests
from ..engine.safe_load import load_checkpoint
from ..engine.weights import check_fit, plain_weights
from ..errors import InputError
from .classes import check_outputs, class_names, recorded_classes
from .labelled import LabelledSet, held_out_images, read_labelled, validation_set
from .source import Source, read_source
from .target import Target, find_target
from .user_config import UserConfig


@dataclass
class Inputs:
    """What was not given, or not asked for, is None."""

    user_config: UserConfig
    classes: list[str] = field(default_factory=list)
    network: BaseModel | None = None  # the user's model as built, on the CPU and without the checkpoint's weights
    checkpoint: dict | None = None
    source: Source | None = None
    validation: LabelledSet | None = None
    target: Target | None = None
    target_val: LabelledSet | None = None
    target_labels: LabelledSet | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def source_size(self) -> int:
        return len(self.source.dataset) if self.source else 0


@contextlib.contextmanager
def _collecting(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        problems.append(printable(str(error)))


def check_load_from(network: BaseModel, start: str, notes: list[str], partial: bool = True) -> None:
    """Refuse a config's `load_from` that is of another model, and note the tensors that `partial` lets pass."""
    if wrong := check_fit(network, plain_weights(load_checkpoint(start)), f'{start} does not fit the model', partial):
        notes.append(f'{len(wrong)} tensors of {start} do not fit and start afresh; for one, {wrong[0]}.')


def _check_model(inputs: Inputs, checkpoint: str | None) -> None:
    user_config, inputs.network = inputs.user_config, inputs.user_config.network
    if inputs.classes:
        check_outputs(user_config, inputs.network, inputs.classes, inputs.checkpoint)
    if (recorded := recorded_classes(inputs.checkpoint)) and inputs.classes and set(recorded) != set(inputs.classes):
        inputs.notes.append(
            f'{checkpoint} was trained for the classes {some(recorded, 8)}, which now have other names.'
        )
    if inputs.checkpoint:
        check_fit(
            inputs.network,
            plain_weights(inputs.checkpoint),
            f'{checkpoint} does not fit the model of {user_config.path}',
        )
    elif not checkpoint and (start := user_config.entries.get('load_from')) and '://' not in start:
        if not os.path.isfile(start):
            raise InputError(f"The config's load_from, {start}, is not a file.")
        check_load_from(inputs.network, start, inputs.notes)


def _unseen(inputs: Inputs, labelled: LabelledSet | None, title: str) -> LabelledSet | None:
    """Images that are trained on with their labels are never scored."""
    if not (labelled and inputs.target_labels):
        return labelled
    own, trained = (
        image_digests(inputs.user_config.open(one.dataset, 'labelled')) for one in (labelled, inputs.target_labels)
    )
    learned = Learned(set().union(*trained.values()))
    rest = labelled.without([path for path, digests in own.items() if learned.covers(digests)])
    if count := len(labelled.images) - len(rest.images if rest else ()):
        what = f'{counted(count, "image")} of {title}' if rest else f'all of {title}'
        inputs.notes.append(f'Not scored, being among the --target-labels that are trained on: {what}.')
    return rest


def check_inputs(
    user_config: UserConfig,
    checkpoint: str | None = None,
    target: Sequence[str] = (),
    target_val: Sequence[str] | None = None,
    target_labels: Sequence[str] | None = None,
    frames: Path = Path('frames'),
    need_source: bool = True,
    fps: float = 1.0,
) -> Inputs:
    """Raise one error with every problem, or return the inputs. Only videos' frames are written, in `frames`."""
    inputs, problems = Inputs(user_config), list[str]()
    if checkpoint:
        with _collecting(problems):
            inputs.checkpoint = load_checkpoint(checkpoint)
    if need_source:
        with _collecting(problems):
            inputs.source = read_source(user_config, inputs.notes)
    with _collecting(problems):
        classes = class_names(user_config, inputs.checkpoint)
        inputs.classes = user_config.chosen_classes(classes).model_classes
    with _collecting(problems):
        _check_model(inputs, checkpoint)
    if inputs.classes:
        with _collecting(problems):
            inputs.validation = validation_set(user_config, inputs.classes, inputs.notes, required=bool(inputs.source))
        with contextlib.suppress(InputError):  # only for its note, if `mim test` would number the classes otherwise
            if config := user_config.dataset_config('test'):
                user_config.datasets.aligned(config, inputs.classes, inputs.notes)
        with _collecting(problems):
            if target_val:
                inputs.target_val = read_labelled(
                    target_val, user_config, inputs.classes, inputs.notes, '--target-val', target
                )
        with _collecting(problems):
            if target_labels:
                inputs.target_labels = read_labelled(
                    target_labels,
                    user_config,
                    inputs.classes,
                    inputs.notes,
                    '--target-labels',
                    target,
                    for_training=True,
                )
    with _collecting(problems):
        user_config.inference_pipeline()
        inputs.validation = _unseen(inputs, inputs.validation, 'the validation set')
        inputs.target_val = _unseen(inputs, inputs.target_val, '--target-val')
        if target:
            tested = [*held_out_images(user_config), *(inputs.target_val.images if inputs.target_val else ())]
            inputs.target = find_target(target, user_config, frames, tested, fps)
            inputs.notes[:0] = inputs.target.notes
            inputs.validation = inputs.validation and inputs.validation.read_like(inputs.target, inputs.notes)
    problems = list(dict.fromkeys(problems))
    if problems:
        heading = [f'There are {len(problems)} problems.'] if problems[1:] else []
        raise InputError('\n\n'.join(heading + problems))
    inputs.notes = [printable(note) for note in dict.fromkeys(inputs.notes)]
    return inputs
