"""`mmda check`: the checks that precede training, alone, with what they counted."""

import copy
import shlex
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import ConfigDict
from mmengine.registry import MODELS
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..data.checks import Census, check_dataset, open_dataset
from ..data.streams import as_streams, has_streams
from ..data.terminal import quiet
from ..engine.configs import load_config
from ..errors import InputError
from ..inputs.check import check_inputs, check_load_from
from ..inputs.stock import LOADERS, network_config, plain, stock_of


def _adaptation_census(entries: dict, path: str, notes: list[str]) -> dict[str, Census]:
    """Of a config that `mim train` runs as it stands."""
    datasets = {role: entries[key]['dataset'] for role, key in LOADERS.items() if entries.get(key)}
    if datasets.get('test') == datasets.get('validation'):
        datasets.pop('test', None)
    found = as_streams(datasets.pop('source')).check(shlex.quote(path)) if 'source' in datasets else {}
    found.update({role: check_dataset(open_dataset(dataset, role), role) for role, dataset in datasets.items()})
    notes += [note for census in found.values() for note in census.notes]
    if start := entries.get('load_from'):
        network = MODELS.build(ConfigDict(copy.deepcopy(network_config(entries['model']))))
        partial = network_config(entries['model']) is entries['model'] or entries['model'].get('partial_load')
        check_load_from(network, start, notes, bool(partial))
    return found


def _stock_census(entries: dict, path: str, notes: list[str], **given: Any) -> dict[str, Census]:
    """Of a config as `mmda adapt` would read it."""
    stock = stock_of(entries, path)
    stock.task.count_classes(stock.build_network())
    with tempfile.TemporaryDirectory() as frames:
        inputs = check_inputs(stock, frames=Path(frames), **given)
    notes += inputs.notes
    found = {
        'source': inputs.source and inputs.source.census,
        'target': inputs.target and Census(len(inputs.target.images)),
        'validation': inputs.validation and inputs.validation.census,
        'target-val': inputs.target_val and inputs.target_val.census,
        'target-labels': inputs.target_labels and inputs.target_labels.census,
    }
    return {role: census for role, census in found.items() if census}


def take_census(path: str, options: Mapping[str, Any], notes: list[str], **given: Any) -> dict[str, Census]:
    """Check a config's data sets and checkpoint. `given` are further arguments of `check_inputs`."""
    entries = plain(load_config(path, options))
    model, source = entries.get('model') or {}, (entries.get('train_dataloader') or {}).get('dataset')
    if network_config(model) is model and not has_streams(source):
        return _stock_census(entries, path, notes, **given)
    if any(given.get(name) for name in ('checkpoint', 'target', 'target_val', 'target_labels')):
        raise InputError(f'{path} names its own target and checkpoint. The options for those go with a stock config.')
    return _adaptation_census(entries, path, notes)


def print_census(path: str, options: Mapping[str, Any], **given: Any) -> None:
    notes: list[str] = []
    with quiet():
        found = take_census(path, options, notes, **given)
    table = Table('', box=None)
    for role in found:
        table.add_column(role, justify='right')
    table.add_row('images', *(f'{census.images:,}' for census in found.values()))
    unit = next((census.unit for census in found.values() if census.unit), '')
    for name in dict.fromkeys(name for census in found.values() for name in census.counts):
        table.add_row(
            Text(f'{name} ({unit})'), *(f'{census.counts[name]:,}' if census.unit else '-' for census in found.values())
        )
    Console().print(table)
    print(*notes, 'No problems found.', sep='\n')
