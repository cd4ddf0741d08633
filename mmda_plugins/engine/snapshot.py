"""What a training run learns from, by content, and whether a run can go on after that has changed."""

import copy
import os
import zlib
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypedDict

import torch
from mmengine.config import ConfigDict
from mmengine.dist import get_world_size
from mmengine.registry import MODELS

from ..data.cache import cached
from ..data.streams import has_streams
from ..data.walk import build_dataset, kind, nested, records
from ..errors import InputError, raise_if_any
from .differences import as_json, differences, in_words
from .outputs import PLACES
from .safe_load import checkpoint_digest, load_checkpoint, stored_config

LEARNED_FROM = (
    *('model', 'data_preprocessor', 'train_dataloader', 'translation', 'train_cfg', 'custom_hooks'),
    *('optim_wrapper', 'param_scheduler', 'auto_scale_lr', 'randomness'),
)
WITHOUT_EFFECT = ('num_workers', 'persistent_workers', 'pin_memory', 'prefetch_factor', 'val_interval', 'val_begin')
LABELS = ('instances', 'segments_info', 'label_map', 'reduce_zero_label')  # in an image's record, beside its files
AGAIN = 'Go back to the earlier one, name another --work-dir, or start again with --overwrite.'


class Snapshot(TypedDict):
    config: dict[str, Any]  # the entries that decide the weights
    checkpoint: str | None  # the SHA-256 of the weights that the run starts from
    data: dict[str, str]  # by stream, 8 hex digits for each image with its labels
    processes: int


def _crc(path: str) -> list:
    return ['', zlib.crc32(Path(path).read_bytes()) if os.path.isfile(path) else 0]


def samples(config: dict) -> str:
    """Of a data set's config: 8 hex digits for each image with its labels."""
    labels, files = [], []
    for record in records(build_dataset(copy.deepcopy(config))):
        labels.append(zlib.crc32(repr([record.get(key) for key in LABELS]).encode()))
        files.append([path for key, path in sorted(record.items()) if key.endswith('_path') and isinstance(path, str)])
    paths = [path for own in files for path in own]
    crcs = dict(zip(paths, cached('crc', paths, lambda index: _crc(paths[index])), strict=True))
    return ''.join(
        f'{zlib.crc32(repr([crcs[path] for path in own]).encode(), label):08x}'
        for label, own in zip(labels, files, strict=True)
    )


def deciding_entries(config: Mapping) -> dict[str, Any]:
    entries = as_json({key: config[key] for key in LEARNED_FROM if config.get(key) is not None})
    for part in ('train_dataloader', 'train_cfg'):
        entries[part] = {key: value for key, value in entries.get(part, {}).items() if key not in WITHOUT_EFFECT}
    return entries


def take_snapshot(config: dict) -> Snapshot:
    dataset = config['train_dataloader']['dataset']
    streams = dataset if has_streams(dataset) else dict(source=dataset)
    return Snapshot(
        config=deciding_entries(config),
        checkpoint=checkpoint_digest(config.get('load_from')),
        data={name: samples(part) for name, part in streams.items() if isinstance(part, dict) and 'type' in part},
        processes=get_world_size(),
    )


def assumed_snapshot(now: Snapshot, last: Path | None) -> Snapshot:
    """For a run that has none on record: its data is taken to be the same, and its last checkpoint holds its config."""
    before = now.copy()
    if last:
        before['config'] = deciding_entries(stored_config(load_checkpoint(last), last).to_dict())
    return before


def _names_files(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and all(map(_names_files, value))
    return isinstance(value, str) and (os.sep in value or os.path.exists(value))


def _data_change(name: str, old: str, new: str) -> str:
    if not old or not new:
        return f'the {name} data was {"added" if new else "removed"}'
    before, after = (Counter(text[start : start + 8] for start in range(0, len(text), 8)) for text in (old, new))
    kept = (before & after).total()
    change = (
        f'the {name} data changed: {kept} of {before.total()} images kept their pixels and labels, and there are now '
        f'{after.total()}'
    )
    # Going on without a few bad files saves a run. With most of them gone, it would be another run under the old name.
    if 2 * kept <= max(before.total(), after.total()):
        raise InputError(f'The run was started with other data ({change}). {AGAIN}')
    return change


def what_changed(old: Snapshot, new: Snapshot) -> list[str]:
    """Each change in words. Files that have only moved are no change. One that makes it another run is refused."""
    if old['checkpoint'] != new['checkpoint']:
        raise InputError(f'The run was started from another checkpoint, or the file has changed since. {AGAIN}')
    data = [(name, old['data'].get(name, ''), new['data'].get(name, '')) for name in {**old['data'], **new['data']}]
    return [_data_change(*change) for change in data if change[1] != change[2]] + [
        in_words(path, before, after)
        for path, before, after in differences(old['config'], new['config'])
        if not (path.startswith('train_dataloader.') and _names_files(after)) and path.rpartition('.')[2] not in PLACES
    ]


def _check_shape(config: dict, weights: Mapping[str, torch.Tensor]) -> None:
    model = MODELS.build(ConfigDict(copy.deepcopy(config['model'])))
    old, new = ({key: tuple(value.shape) for key, value in state.items()} for state in (weights, model.state_dict()))
    network = 'student.' if hasattr(model, 'student') else ''  # a loss term's own weights may come and go
    raise_if_any(
        "The change alters the model's shape, so the run cannot go on with it",
        (
            f'{key} was {old.get(key, "absent")}, and would be {new.get(key, "absent")}'
            for key in {**old, **new}
            if old.get(key) != new.get(key) and (key.startswith(network) or key in old and key in new)
        ),
        AGAIN,
    )


def check_resume(old: Snapshot, new: Snapshot, config: dict, checkpoint: dict) -> list[str]:
    """Check that `config` can resume from `checkpoint`. Returns a sentence for each way that this alters the run."""
    changes, step = what_changed(old, new), checkpoint['meta']['iter']
    steps = config['train_cfg'].get('max_iters')
    if steps is not None and steps <= step:
        raise_if_any(f'The run has done {step} steps, so none is left in which this could take effect', changes, AGAIN)
        return []
    if old['config']['model'] != new['config']['model']:
        _check_shape(config, checkpoint['state_dict'])
    if old['processes'] != new['processes']:
        changes.append(
            f'the number of processes went from {old["processes"]} to {new["processes"]}, and with it the batches'
        )
    steps_with_memory = {kind(part) for part in nested(config['train_dataloader']) if 'max_cached_images' in part}
    steps_with_memory |= {kind(part) for part in nested(config['train_dataloader']) if kind(part).startswith('Cached')}
    for name in sorted(steps_with_memory):
        changes.append(f"{name} started again with an empty cache, so the weights differ from an unbroken run's")
    return [f'On resuming after step {step}, {change}.' for change in changes]
