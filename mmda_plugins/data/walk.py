"""Looking inside a config, and inside any mmengine data set, however it is wrapped."""

import contextlib
import copy
import gc
import io
import os
from collections.abc import Iterator, Mapping
from typing import Any

from mmengine.registry import DATASETS, Registry


def kind(part: Mapping) -> str:
    """A config's `type`, without any scope or module."""
    return str(part.get('type', '')).rpartition('.')[2]


def nested(value: Any) -> Iterator[dict]:
    """Every dict in a config value, outermost first."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from nested(item)


def branches(dataset: Any) -> list[list[Any]]:
    """For each data set that reads files: itself, then its Concat, Repeat, MultiImageMix and other wrappers.

    `dataset` is a built data set or its config, and so are the parts.
    """
    parts = dataset if isinstance(dataset, dict) else vars(dataset)
    inner = parts['datasets'] if 'datasets' in parts else [parts['dataset']] if 'dataset' in parts else []
    return [[*branch, dataset] for part in inner for branch in branches(part)] or [[dataset]]


def leaves(dataset: Any) -> list[Any]:
    """The data sets that read files, or their configs, under any wrappers."""
    return [branch[0] for branch in branches(dataset)]


def levels(dataset: Any) -> list[Any]:
    """Every leaf and wrapper, once."""
    return list({id(level): level for branch in branches(dataset) for level in branch}.values())


def full_pipeline(dataset: dict) -> list[dict]:
    """The transforms that an image of the first leaf goes through, those of its wrappers included."""
    return copy.deepcopy([transform for level in branches(dataset)[0] for transform in level.get('pipeline') or ()])


def registered(registry: Registry, part: Mapping) -> Any:
    """The class that a config's `type` names in the default scope, or None."""
    with registry.switch_scope_and_registry(part.get('_scope_')) as scoped:
        return scoped.get(part['type']) if isinstance(part['type'], str) else part['type']


def build_dataset(config: Any) -> Any:
    gc.freeze()  # mmengine collects garbage after each data set, and would go through all of torch's objects for 0.3 s
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # pycocotools prints as it goes
            dataset = DATASETS.build(config) if isinstance(config, dict) else config
            dataset.full_init()
    finally:
        gc.unfreeze()
    return dataset


def records(dataset: Any) -> Iterator[dict]:
    """Each image's record, once, whatever the wrappers repeat."""
    for leaf in leaves(dataset):
        for index in range(len(leaf)):
            yield leaf.get_data_info(index)


def metainfo_of(dataset: Any) -> dict:
    """The first leaf's: a concatenation of unlike sets gives a list, which inference cannot read from a checkpoint."""
    return leaves(dataset)[0].metainfo


def image_root(dataset: Any) -> str:
    """The folder that a translation mirrors: the deepest one that holds every leaf's image folder."""
    roots = []
    for leaf in leaves(dataset):
        prefixes = [leaf.data_prefix.get(key) for key in ('img', 'sub_data_root', 'img_path')]
        roots.append(os.path.abspath(next(filter(None, prefixes), leaf.data_root or '.')))
    # An annotation file may name images by absolute path, or above its prefix.
    folders = {os.path.dirname(os.path.abspath(record['img_path'])) for record in records(dataset)}
    return os.path.commonpath([*roots, *folders])


def images_of(dataset: Any) -> dict[str, str]:
    """Each image's path, by its name relative to `image_root`."""
    root = image_root(dataset)
    return {os.path.relpath(record['img_path'], root): record['img_path'] for record in records(dataset)}
