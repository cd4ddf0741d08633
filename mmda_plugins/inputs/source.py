"""The labelled data that the model was trained on, read by the user's own data set config."""

import os
from dataclasses import dataclass

from mmengine.dataset import BaseDataset
from mmengine.registry import DATASETS

from ..data.checks import DatasetStats, check_dataset
from ..data.names import some
from ..data.walk import leaves, registered
from ..errors import InputError
from .classes import class_names
from .user_config import UserConfig

NO_SOURCE = 'To adapt a checkpoint without it, add --no-source.'


@dataclass(frozen=True)
class Source:
    config: dict
    dataset: BaseDataset
    classes: list[str]
    stats: DatasetStats


def _chose_classes(leaf: dict) -> bool:
    """Whether the user listed the classes for these very files. A toolbox's own list may be for more data."""
    is_own = not registered(DATASETS, leaf).__module__.startswith(('mmdet.', 'mmseg.', 'mmda_plugins.'))
    return leaf.get('indices') is None and (is_own or 'classes' in (leaf.get('metainfo') or {}))


def _check_classes(user_config: UserConfig, source: Source, notes: list[str]) -> None:
    findings: list[str] = []
    excused = {*user_config.datasets.review_labels(source.dataset, findings), *user_config.names('absent_classes')}
    notes += findings
    files = some([leaf.ann_file or leaf.data_prefix.get('seg_map_path', '') for leaf in leaves(source.dataset)])
    if not source.stats.totals:
        raise InputError(
            ' '.join([f'The source has no labels of its classes, {some(source.classes)}, in {files}.', *findings])
        )
    absent = [name for name, count in source.stats.counts.items() if not count]
    if wrong := [name for name in absent if name not in excused and any(map(_chose_classes, leaves(source.config)))]:
        raise InputError(
            ' '.join([f'The source has no {source.stats.unit} of {wrong} in {files}.', *findings])
            + f' Correct the names or the labels. If that is meant, add: --cfg-options absent_classes="{wrong}"'
        )
    if absent:
        notes.append(f'The source has no {source.stats.unit} of {some(absent, 8)}.')


def read_source(user_config: UserConfig, notes: list[str]) -> Source:
    """The source as plain training reads it, with every file checked."""
    config = user_config.dataset_config('source')
    if not config:
        raise InputError(
            'The config has no train_dataloader. Adaptation goes on training on the labelled source data, so it needs '
            f'the config that the model was trained with. {NO_SOURCE}'
        )
    try:
        user_config.open(config, 'source')  # first, so that a file that cannot be read is named as such
        classes = class_names(user_config)
        config = user_config.datasets.aligned(config, classes, notes)
        dataset = user_config.open(config, 'source')
        source = Source(config, dataset, classes, check_dataset(dataset, 'source'))
    except InputError as error:
        if not (absent := user_config.absent_data('source')):
            raise
        raise InputError(
            f"Adaptation needs the config's labelled source data, and {absent} is not there (relative paths start "
            f'at {os.getcwd()}; --cfg-options can point elsewhere). {NO_SOURCE}'
        ) from error
    notes += source.stats.notes
    _check_classes(user_config, source, notes)
    return source
