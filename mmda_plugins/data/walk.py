"""Looking inside any mmengine data set, however it is wrapped."""

import os
from collections.abc import Iterator
from typing import Any

from mmengine.registry import DATASETS


def build_dataset(config: Any) -> Any:
    dataset = DATASETS.build(config) if isinstance(config, dict) else config
    dataset.full_init()
    return dataset


def leaves(dataset: Any) -> list[Any]:
    """The data sets that read files, under any Concat, Repeat, ClassBalanced and MultiImageMix wrappers."""
    if hasattr(dataset, 'datasets'):
        return [leaf for part in dataset.datasets for leaf in leaves(part)]
    return leaves(dataset.dataset) if hasattr(dataset, 'dataset') else [dataset]


def leaf_configs(config: dict) -> list[dict]:
    """As `leaves`, for a data set's config."""
    if 'datasets' in config:
        return [leaf for part in config['datasets'] for leaf in leaf_configs(part)]
    return leaf_configs(config['dataset']) if 'dataset' in config else [config]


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
