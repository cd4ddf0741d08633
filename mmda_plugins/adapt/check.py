"""`mmda check`: the checks that precede training, alone, with what they counted."""

import copy
import dataclasses
import shlex
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine.config import ConfigDict
from mmengine.registry import MODELS
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..assess import check_scale
from ..data.checks import DatasetStats, check_dataset, open_dataset
from ..data.chosen_classes import ChosenClasses
from ..data.streams import as_streams, has_streams
from ..data.terminal import quiet
from ..engine.configs import load_config
from ..engine.weights import plain_weights
from ..errors import InputError
from ..inputs.check import check_inputs, check_load_from
from ..inputs.usage import Usage
from ..inputs.user_config import LOADERS, network_config, plain, user_config_of


def _adaptation_stats(entries: dict, path: str, notes: list[str]) -> dict[str, DatasetStats]:
    """Of a config that `mim train` runs as it stands."""
    datasets = {role: entries[key]['dataset'] for role, key in LOADERS.items() if entries.get(key)}
    if datasets.get('test') == datasets.get('validation'):
        datasets.pop('test', None)
    found = as_streams(datasets.pop('source')).check(shlex.quote(path)) if 'source' in datasets else {}
    found.update({role: check_dataset(open_dataset(dataset, role), role) for role, dataset in datasets.items()})
    notes += [note for stats in found.values() for note in stats.notes]
    if start := entries.get('load_from'):
        network = MODELS.build(ConfigDict(copy.deepcopy(network_config(entries['model']))))
        partial = network_config(entries['model']) is entries['model'] or entries['model'].get('partial_load')
        check_load_from(network, start, notes, bool(partial))
    return found


def _of_chosen(stats: DatasetStats, chosen: ChosenClasses) -> DatasetStats:
    if chosen.is_all or not stats.unit:
        return stats
    counts = chosen.summed([stats.counts.get(name, 0) for name in chosen.model_classes])
    return dataclasses.replace(stats, counts=Counter(dict(zip(chosen.names, map(int, counts), strict=True))))


def _user_config_stats(
    entries: dict,
    path: str,
    notes: list[str],
    tile: int | None = None,
    classes: Sequence[str] | None = None,
    **given: Any,
) -> dict[str, DatasetStats]:
    """Of a config as `mmda adapt` would read it."""
    user_config = user_config_of(entries, path).used(Usage(tile, classes or ()))
    user_config.task.count_classes(user_config.network)
    with tempfile.TemporaryDirectory() as frames:
        inputs = check_inputs(user_config, frames=Path(frames), **given)
        if inputs.target:
            weights = plain_weights(inputs.checkpoint) if inputs.checkpoint else None
            check_scale(user_config, inputs.classes, weights, inputs.target, inputs.notes)
    notes += inputs.notes
    found = {
        'source': inputs.source and inputs.source.stats,
        'target': inputs.target and DatasetStats(len(inputs.target.images)),
        'validation': inputs.validation and inputs.validation.stats,
        'target-val': inputs.target_val and inputs.target_val.stats,
        'target-labels': inputs.target_labels and inputs.target_labels.stats,
    }
    chosen = user_config.chosen_classes(inputs.classes)
    return {role: _of_chosen(stats, chosen) for role, stats in found.items() if stats}


def dataset_stats(path: str, options: Mapping[str, Any], notes: list[str], **given: Any) -> dict[str, DatasetStats]:
    """Check a config's data sets and checkpoint. `given` are further arguments of `check_inputs`."""
    entries = plain(load_config(path, options))
    model, source = entries.get('model') or {}, (entries.get('train_dataloader') or {}).get('dataset')
    if network_config(model) is model and not has_streams(source):
        return _user_config_stats(entries, path, notes, **given)
    if any(given.get(name) for name in ('checkpoint', 'target', 'target_val', 'target_labels', 'tile', 'classes')):
        raise InputError(f'{path} names its own target and checkpoint. The options for those go with a plain config.')
    return _adaptation_stats(entries, path, notes)


def print_stats(path: str, options: Mapping[str, Any], **given: Any) -> None:
    notes: list[str] = []
    with quiet():
        found = dataset_stats(path, options, notes, **given)
    table = Table('', box=None)
    for role in found:
        table.add_column(role, justify='right')
    table.add_row('images', *(f'{stats.images:,}' for stats in found.values()))
    unit = next((stats.unit for stats in found.values() if stats.unit), '')
    for name in dict.fromkeys(name for stats in found.values() for name in stats.counts):
        table.add_row(
            Text(f'{name} ({unit})'), *(f'{stats.counts[name]:,}' if stats.unit else '-' for stats in found.values())
        )
    Console().print(table)
    print(*notes, 'No problems found.', sep='\n')
