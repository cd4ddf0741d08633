"""Whose class a part of a config names. A config from a checkpoint is data, so only the toolboxes are imported."""

import importlib.util
from collections.abc import Mapping

import mmcv.ops
from mmengine import registry
from mmengine.utils import get_object_from_string

from ..data.walk import kind

SCOPES = ('mmdet', 'mmseg', 'mmpretrain', 'mmengine')
PACKAGES = (*SCOPES, 'mmcv', 'torch', 'mmda_plugins')
REGISTRIES = (
    *(registry.MODELS, registry.TASK_UTILS, registry.TRANSFORMS, registry.DATASETS, registry.DATA_SAMPLERS),
    *(registry.METRICS, registry.EVALUATOR, registry.LOOPS),
)


def package_of(named: object) -> str:
    return str(getattr(named, '__module__', '')).partition('.')[0]


def named_class(part: Mapping, scope: str) -> object | None:
    """The class or function that the part's `type` names in `scope`; None if no imported module has registered it."""
    prefix, name = str(part['type']).rpartition('.')[0], kind(part)
    package = prefix.partition('.')[0] or scope
    if package not in PACKAGES or not importlib.util.find_spec(package):
        return None
    if prefix and prefix not in SCOPES:  # a module's path, as a pure-Python config gives
        return get_object_from_string(part['type'])
    for root in REGISTRIES:
        with root.switch_scope_and_registry(package) as scoped:
            while scoped is not None:  # not its `get`, which would import any module called `name`
                scoped.import_from_location()
                if name in scoped.module_dict:
                    return scoped.module_dict[name]
                scoped = scoped.parent
    return getattr(mmcv.ops, name, None)  # where mmdet looks for an `nms` or a `roi_layer`
