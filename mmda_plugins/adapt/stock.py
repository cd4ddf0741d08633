"""Reading a user's config: its task, its model and its pipelines."""

import copy
import importlib
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

from mmengine.config import Config
from mmengine.registry import DATASETS

from ..data.walk import leaf_configs
from ..errors import InputError

# What ends a pipeline: new augmentations go before these.
CLOSING = ('Pad', 'Normalize', 'FilterAnnotations', 'PackDetInputs', 'PackSegInputs')


def kind(step: Mapping) -> str:
    """A config's `type`, without any scope or module."""
    return str(step.get('type', '')).rpartition('.')[2]


def network_config(model: dict) -> dict:
    """The stock network's config, inside ours or on its own."""
    return model.get('detector') or model.get('segmentor') or model


def plain(config: Config) -> dict[str, Any]:
    """A config's entries as plain values. Those of a pure-Python config name their classes by module path."""
    entries = {name: value for name, value in config.to_dict().items() if not name.startswith('_')}
    if entries.get('data_preprocessor') and entries.get('model'):  # as the runner does
        network_config(entries['model']).setdefault('data_preprocessor', copy.deepcopy(entries['data_preprocessor']))
    return entries


def custom_imports(config: Mapping) -> list[str]:
    imports = (config.get('custom_imports') or {}).get('imports') or []
    return [imports] if isinstance(imports, str) else list(imports)


def nested(value: Any) -> Iterator[dict]:
    """Every dict in a config value, outermost first."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from nested(item)


def without_pretraining(model: dict) -> dict:
    """A model's config that fetches no weights, for when a checkpoint will replace them."""
    model = copy.deepcopy(model)
    for part in nested(model):
        if isinstance(part.get('pretrained'), str):
            part['pretrained'] = None
        if isinstance(part.get('init_cfg'), dict) and kind(part['init_cfg']).startswith('Pretrained'):
            part['init_cfg'] = None
    return model


def task_module(stock: dict) -> ModuleType:
    """`adapt.detection` or `adapt.segmentation`, which offer the same functions. Only that toolbox is imported."""
    model = stock.get('model')
    if not isinstance(model, dict):
        raise InputError('The config has no model.')
    if network_config(model) is not model:
        raise InputError(
            f'{kind(model)} already wraps a model. Pass the stock config, or run this one with `mim train`.'
        )
    scope = stock.get('default_scope') or str(model.get('type')).partition('.')[0]
    if scope not in ('mmdet', 'mmseg'):
        raise InputError(f"mmda adapt takes mmdet and mmseg configs, and this one's default_scope is {scope!r}.")
    stock['default_scope'] = scope
    return importlib.import_module('.detection' if scope == 'mmdet' else '.segmentation', __package__)


def dataset_class(leaf: dict) -> Any:
    with DATASETS.switch_scope_and_registry(None) as registry:
        reader = registry.get(leaf['type'])
    if reader is None:
        raise InputError(f'The data set type {leaf["type"]!r} is not registered; is it in custom_imports?')
    return reader


def declared_classes(leaf: dict) -> list[str]:
    """The classes that the config gives a data set, or else those of its type."""
    classes = dataset_class(leaf)._load_metainfo(leaf.get('metainfo')).get('classes')
    if not classes:
        raise InputError(f'The config names no classes: give its {kind(leaf)} metainfo=dict(classes=(...)).')
    return [classes] if isinstance(classes, str) else list(classes)


def wrappers_and_leaves(dataset: dict) -> Iterator[dict]:
    yield dataset
    for inner in dataset.get('datasets') or ([dataset['dataset']] if 'dataset' in dataset else []):
        yield from wrappers_and_leaves(inner)


def full_pipeline(dataset: dict) -> list[dict]:
    """The steps that an image of the first leaf goes through, those of its wrappers included."""
    inner = dataset.get('dataset') or (dataset.get('datasets') or [None])[0]
    return (full_pipeline(inner) if inner else []) + copy.deepcopy(list(dataset.get('pipeline') or []))


def image_loader(dataset: dict) -> dict:
    """The source's loading step, which the target gets too."""
    for leaf in leaf_configs(dataset):
        step = (leaf.get('pipeline') or [{}])[0]
        if kind(step) != 'LoadImageFromFile' or step.get('color_type', 'color') != 'color':
            raise InputError(
                f'The training pipeline starts with {step or "nothing"}. Adaptation reads 3-channel '
                'images, so it needs a plain LoadImageFromFile.'
            )
    return {key: value for key, value in step.items() if key != 'backend_args'}


def augmented(dataset: dict, after_loading: list[dict], before_packing: list[dict]) -> dict:
    """A copy of a data set's config with more steps, wherever its wrappers have put the two ends of the pipeline."""
    dataset = copy.deepcopy(dataset)
    for level in wrappers_and_leaves(dataset):
        steps = list(level.get('pipeline') or [])
        if steps and kind(steps[-1]).startswith('Pack'):
            end = len(steps) - 1
            while kind(steps[end - 1]) in CLOSING:
                end -= 1
            steps[end:end] = before_packing
        if steps and kind(steps[0]) == 'LoadImageFromFile':
            steps[1:1] = after_loading
        if steps:
            level['pipeline'] = steps
    return dataset
