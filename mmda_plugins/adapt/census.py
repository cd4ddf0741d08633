"""`mmda check`: the checks that precede training, alone, with what they counted."""

import contextlib
import copy
import io
import shlex
from collections.abc import Mapping
from typing import Any

from mmengine.config import Config, ConfigDict
from mmengine.registry import MODELS
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..data.checks import Census, check_dataset
from ..data.streams import as_streams
from ..data.walk import build_dataset
from ..engine.configs import load_config
from ..engine.safe_load import load_checkpoint
from ..engine.weights import check_fit, stock_weights
from ..errors import InputError
from .stock import network_config, plain, task_module


def _check_checkpoint(config: Config, notes: list[str]) -> None:
    wrapped = network_config(config.model) is not config.model
    network = MODELS.build(ConfigDict(copy.deepcopy(network_config(config.model))))
    weights = stock_weights(load_checkpoint(config.load_from))
    fine_tunes = not wrapped or config.model.get('partial_load')
    if wrong := check_fit(network, weights, f'{config.load_from} does not fit the model', fine_tunes):
        notes.append(f'{len(wrong)} tensors of {config.load_from} do not fit and start afresh; for one, {wrong[0]}.')


def take_census(config: Config, notes: list[str]) -> dict[str, Census]:
    """Check each data set of a config. A stock config's are read as `mmda adapt` would read them."""
    loaders = dict(source='train_dataloader', validation='val_dataloader', test='test_dataloader')
    datasets = {role: plain(config)[key]['dataset'] for role, key in loaders.items() if config.get(key)}
    if not datasets:
        raise InputError(f'{config.filename} has no data loaders.')
    if datasets.get('test') == datasets.get('validation'):
        datasets.pop('test', None)
    if next(iter(datasets.values()))['type'] != 'DomainStreams' and network_config(config.model) is config.model:
        task = task_module(plain(config))
        classes = task.source_classes(next(iter(datasets.values())))
        datasets = {role: task.by_name(dataset, classes, notes) for role, dataset in datasets.items()}
    found = as_streams(datasets.pop('source')).check(shlex.quote(config.filename)) if 'source' in datasets else {}
    found.update({role: check_dataset(build_dataset(dataset), role) for role, dataset in datasets.items()})
    if config.get('load_from'):
        _check_checkpoint(config, notes)
    return found


def print_census(path: str, options: Mapping[str, Any]) -> None:
    notes: list[str] = []
    with contextlib.redirect_stdout(io.StringIO()):  # pycocotools prints as it goes
        found = take_census(load_config(path, options), notes)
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
