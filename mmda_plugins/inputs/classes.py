"""The names of a model's classes, in the order of its outputs."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from torch import nn

from ..data.names import counted, name_key, some
from ..data.walk import leaves
from ..errors import InputError
from .user_config import ROLES, UserConfig


class Numbering(NamedTuple):
    """Of one of the config's data sets."""

    listed: list[str]  # by the config
    numbered: list[str]  # by the number that the data set gives them
    ids: dict[str, list]  # in its COCO file, by name; empty without one


def numberings(user_config: UserConfig) -> Iterator[Numbering]:
    """Those of the source, the validation set and the test set, as far as they can be had."""
    for role in ROLES:
        with contextlib.suppress(InputError):  # which is reported when the data set itself is read
            if config := user_config.dataset_config(role):
                listed, numbered, ids = user_config.datasets.numbering(leaves(config)[0])
                if listed:
                    yield Numbering(list(map(str, listed)), list(map(str, numbered)), ids)


def recorded_classes(checkpoint: dict | None) -> list[str]:
    meta = (checkpoint or {}).get('meta') or {}
    about = meta.get('dataset_meta') or {}
    classes = (about[0] if isinstance(about, list) else about).get('classes') or meta.get('CLASSES') or ()
    return [classes] if isinstance(classes, str) else [str(name) for name in classes]


def _clash(one: list[str], other: list[str]) -> bool:
    """Whether two lists give some name different numbers."""
    keys, others = ([name_key(name) for name in names] for names in (one, other))
    shared = set(keys) & set(others)
    return any(key in shared and others[number : number + 1] != [key] for number, key in enumerate(keys))


def _numbered_without_source(user_config: UserConfig, first: Numbering) -> list[str]:
    """Plain testing takes its file to be numbered as the source's was."""
    whole = (
        item for item in numberings(user_config) if item.listed == first.listed and set(item.ids) == set(item.listed)
    )
    return next(whole, first).numbered


def class_names(user_config: UserConfig, checkpoint: dict | None = None) -> list[str]:
    """The classes by the model's output number. That is the source's numbering, where its annotations are at hand.

    Plain training records the config's list in a checkpoint, even if a COCO file numbered the classes otherwise. What
    `mmda adapt` and `mmda export` write records the true order.
    """
    recorded, meta = recorded_classes(checkpoint), (checkpoint or {}).get('meta') or {}
    names, is_true_order = recorded, False
    if first := next(numberings(user_config), None):
        names = first.numbered
        is_true_order = 'cfg' in meta and 'iter' not in meta or _clash(recorded, first.listed)
        source_is_read = user_config.dataset_config('source') and (first.ids or not user_config.absent_files('source'))
        if user_config.datasets.numbered_by_files and not source_is_read:
            is_reordered = is_true_order and sorted(recorded) == sorted(first.listed)
            names = recorded if is_reordered else _numbered_without_source(user_config, first)
    if not names:
        raise InputError(f'{user_config.path} names no classes: give its data set metainfo=dict(classes=(...)).')
    # A longer recorded list is a data set class's default, or else is refused by `check_outputs`.
    if is_true_order and len(recorded) <= len(names) and _clash(recorded, names):
        raise InputError(
            f'The checkpoint was trained with its classes in the order {recorded}, and the source numbers them '
            f"{names}, so they would be swapped. Give the config's data sets the checkpoint's order (for a "
            "COCO file, that of its 'categories')."
        )
    return names


def check_outputs(user_config: UserConfig, network: nn.Module, names: list[str], checkpoint: dict | None) -> None:
    """Refuse more names than the model has outputs, and fewer unless it is known to be trained with as few.

    Plain training allows a head with outputs to spare. The checkpoint's recorded names vouch for such a head; where
    there are none, the user can, with `spare_outputs=True` in the config.
    """
    outputs, recorded = user_config.task.count_outputs(network, len(names)), recorded_classes(checkpoint)
    if len(names) == outputs:
        return
    mismatch = (
        f'The model of {user_config.path} predicts {outputs} classes, and there are names for {len(names)} '
        f"({some(names, 8)}). List all of its classes, in the order of training, in the data sets' "
        'metainfo=dict(classes=(...)); a shorter list does not select classes. To train for other classes, set the '
        "head's num_classes, and give any checkpoint as the config's load_from."
    )
    if len(names) > outputs:
        raise InputError(mismatch)
    if len(recorded) > len(names):
        raise InputError(
            f'{mismatch} The checkpoint was trained with {counted(len(recorded), "name")} ({some(recorded, 8)}).'
        )
    if not recorded and not user_config.entries.get('spare_outputs'):
        raise InputError(f'{mismatch} If the other outputs were never trained, add --cfg-options spare_outputs=True.')
