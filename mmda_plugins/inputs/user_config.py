"""The user's config, and what its toolbox builds from it."""

import copy
import functools
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from mmcv.transforms import BaseTransform
from mmengine.config import Config, ConfigDict
from mmengine.dataset import BaseDataset
from mmengine.device import get_device
from mmengine.model import BaseModel, revert_sync_batchnorm
from mmengine.registry import MODELS, init_default_scope

from ..data.checks import open_dataset
from ..data.chosen_classes import ChosenClasses, choose_classes
from ..data.image_info import error_text
from ..data.pictures import spread
from ..data.transforms import build_transform, inference_pipeline
from ..data.walk import kind, leaves, nested
from ..engine.configs import load_config
from ..engine.weights import check_fit
from ..errors import InputError
from ..task import Task, task_of
from .datasets import Datasets
from .usage import Usage

Role = Literal['source', 'validation', 'test']
ROLES: tuple[Role, ...] = ('source', 'validation', 'test')
LOADERS = dict(source='train_dataloader', validation='val_dataloader', test='test_dataloader')
OLD_KEYS = ('data', 'runner', 'lr_config', 'optimizer_config', 'checkpoint_config')


def network_config(model: dict) -> dict:
    """The user's network's config, inside ours or on its own."""
    return model.get('detector') or model.get('segmentor') or model


def plain(config: Config) -> dict[str, Any]:
    """A config's entries as plain values. Those of a pure-Python config name their classes by module path."""
    entries = {name: value for name, value in config.to_dict().items() if not name.startswith('_')}
    if entries.get('data_preprocessor') and entries.get('model'):  # as the runner does
        network_config(entries['model']).setdefault('data_preprocessor', copy.deepcopy(entries['data_preprocessor']))
    for part in nested(entries):
        for key in ('roi_layer', 'nms'):  # mmdet looks these up in mmcv.ops, and not in a registry
            if isinstance(part.get(key), dict) and str(part[key].get('type')).startswith('mmcv.ops.'):
                part[key]['type'] = kind(part[key])
    return entries


def custom_imports(config: Mapping) -> list[str]:
    imports = (config.get('custom_imports') or {}).get('imports') or []
    return [imports] if isinstance(imports, str) else list(imports)


def without_pretraining(model: dict) -> dict:
    """A model's config that fetches no weights, for when a checkpoint will replace them."""
    model = copy.deepcopy(model)
    for part in nested(model):
        if part.get('pretrained'):
            part['pretrained'] = None if isinstance(part['pretrained'], str) else False
        if isinstance(part.get('init_cfg'), dict) and 'checkpoint' in part['init_cfg']:
            part['init_cfg'] = None
    return model


def revert_mm_sync_bn(model: dict) -> None:
    """Put plain BatchNorm in the place of mmcv's `MMSyncBN`, which cannot be built without a process group."""
    for part in nested(model):
        if kind(part) == 'MMSyncBN':
            part['type'] = 'BN'
            part.pop('stats_mode', None)
            part.pop('group', None)


@dataclass(frozen=True)
class UserConfig:
    """A plain mmdet or mmseg config: one that trains the user's model with no adaptation."""

    path: str
    entries: dict[str, Any]
    task: Task
    usage: Usage = Usage()
    _built: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @functools.cached_property
    def datasets(self) -> Datasets:
        return self.task.datasets(self)

    @functools.cached_property
    def scratch(self) -> tempfile.TemporaryDirectory:
        """For files that the config's parts insist on writing."""
        return tempfile.TemporaryDirectory(prefix='mmda-')

    @functools.cached_property
    def _inference_pipeline(self) -> list[dict]:
        return inference_pipeline(self.entries)

    def inference_pipeline(self) -> list[dict]:
        """The test transforms for a plain image without labels."""
        return copy.deepcopy(self._inference_pipeline)

    def image_loader(self) -> BaseTransform:
        """The first of those, built."""
        return build_transform(self._inference_pipeline[0])

    def chosen_classes(self, classes: Sequence[str]) -> ChosenClasses:
        """Those of the model's `classes` that the command works with."""
        return choose_classes(classes, self.usage.classes)

    def used(self, usage: Usage) -> 'UserConfig':
        return replace(self, usage=usage)

    def names(self, key: str) -> list[str]:
        """A list of class names at the config's top level, as `--cfg-options` can give it."""
        value = self.entries.get(key)
        return [str(name) for name in (value if isinstance(value, list | tuple) else [] if value is None else [value])]

    def dataset_config(self, role: Role) -> dict | None:
        return copy.deepcopy((self.entries.get(LOADERS[role]) or {}).get('dataset'))

    def absent_files(self, role: Role) -> list[str]:
        """The annotation files and folders that one of the config's data sets names, and that are not there."""
        places = [
            os.path.join(leaf.get('data_root') or '', place)
            for leaf in leaves(self.dataset_config(role) or {})
            for place in ('', leaf.get('ann_file') or '', *(leaf.get('data_prefix') or {}).values())
            if not leaf.get('backend_args')
        ]
        return [place for place in places if place and '://' not in place and not os.path.exists(place)]

    def open(self, config: dict, role: str) -> BaseDataset:
        """A built data set. It is built once, however many ask for it."""
        if (key := repr(config)) not in self._built:
            try:
                self._built[key] = open_dataset(config, role)
            except InputError as error:
                raise InputError(f'{error}{self.datasets.explain(config, error)}') from error
        return self._built[key]

    def try_open(self, role: Role) -> BaseDataset | None:
        """One of the config's data sets, or None if it has no such set or it cannot be read."""
        config = self.dataset_config(role)
        try:
            return self.open(config, role) if config else None
        except InputError:
            return None

    def absent_data(self, role: Role) -> str:
        """A file or folder that shows that a data set is not at hand, as opposed to damaged; or else nothing."""
        if (dataset := self.try_open(role)) is None:
            return next(iter(self.absent_files(role)), '')
        sample = [dataset.get_data_info(index) for index in spread(range(len(dataset)), 8)]
        for key in ('img_path', 'seg_map_path'):
            paths = [record[key] for record in sample if record.get(key) and '://' not in record[key]]
            if paths and not any(map(os.path.exists, paths)):
                return paths[0]
        return ''

    @functools.cached_property
    def network(self) -> BaseModel:
        """The user's model on the CPU, with no trained weights, for the checks to look at."""
        return self.build_network()

    def build_network(self, weights: Mapping | None = None, name: str = 'The checkpoint') -> BaseModel:
        """The user's model. With `weights`, which errors call `name`, it is on the device and ready to predict."""
        model = copy.deepcopy(self.entries['model']) if weights is None else without_pretraining(self.entries['model'])
        revert_mm_sync_bn(model)
        try:
            network = revert_sync_batchnorm(MODELS.build(ConfigDict(model)))
        except InputError:
            raise
        except Exception as error:  # whatever the user's model raises
            raise InputError(f'The model of {self.path} cannot be built: {error_text(error)}') from error
        if weights is None:
            return network
        check_fit(network, weights, f'{name} does not fit the model of {self.path}')
        network.load_state_dict(weights, strict=False)  # a checkpoint may hold more
        network.to(get_device()).eval()  # which returns nothing for mmdet's distilling detectors
        return network


def user_config_of(entries: dict[str, Any], path: str) -> UserConfig:
    """From a config's plain entries. Imports our parts for its toolbox, and makes that the default scope."""
    model = entries.get('model')
    if not isinstance(model, dict):
        raise InputError(f'{path} has no model.')
    if network_config(model) is not model and (
        kind(model) in ('UnbiasedMeanTeacher', 'MomentumSegmentor') or 'semi_train_cfg' in model
    ):
        raise InputError(
            f'{kind(model)} already wraps a model. Pass your plain config, or run this one with `mim train`.'
        )
    scope = entries.get('default_scope') or model.get('_scope_') or str(model.get('type')).rpartition('.')[0]
    scope = scope.partition('.')[0]
    if not any(entries.get(key) for key in LOADERS.values()) and (old := [key for key in OLD_KEYS if key in entries]):
        raise InputError(
            f'{path} is for an older version, mmdet 2.x or mmseg 0.x: it has {", ".join(old)} and no train_dataloader. '
            "Convert it by the toolbox's migration guide; mmda takes configs of mmdet 3 and mmseg 1."
        )
    if not task_of(scope):  # a model class of the user's own, in a pure-Python config
        packers = {kind(part) for part in nested(entries)} & {'PackDetInputs', 'PackSegInputs'}
        if entries.get('default_scope') or len(packers) != 1:
            found = f'its default_scope is {scope!r}' if entries.get('default_scope') else 'it has no default_scope'
            raise InputError(f"{path} is not an mmdet or mmseg config: {found}, and not 'mmdet' or 'mmseg'.")
        scope = 'mmdet' if 'PackDetInputs' in packers else 'mmseg'
    task = task_of(scope)
    assert task
    init_default_scope(scope)
    return UserConfig(path, dict(entries, default_scope=scope), task)


def read_user_config(path: str, cfg_options: Mapping[str, Any] | None = None) -> UserConfig:
    return user_config_of(plain(load_config(path, cfg_options)), str(path))
