"""What mmdet's own readers and metrics do with a config."""

import os
from collections.abc import Sequence

from mmdet.datasets import CocoDataset, XMLDataset
from mmdet.evaluation import CocoMetric, LVISMetric, VOCMetric
from mmengine.registry import DATASETS, METRICS

from ...data.walk import registered
from .coco import NamedCocoDataset, NamedCocoMetric
from .voc import NamedVOCDataset

BEHAVIOUR = ('__init__', 'full_init', 'get_data_info', 'prepare_data', '__getitem__', 'filter_data')
PARSING = ('load_data_list', 'parse_data_info', 'COCOAPI')


def _inherits(reader: type, base: type, names: Sequence[str]) -> bool:
    return issubclass(reader, base) and all(getattr(reader, name) is getattr(base, name) for name in names)


def annotation_file(leaf: dict) -> str:
    return os.path.join(leaf.get('data_root') or '', leaf.get('ann_file') or '')


class LeafKind:
    """What is known of a leaf's class."""

    def __init__(self, leaf: dict) -> None:
        reader = registered(DATASETS, leaf) or object
        self.coco, self.xml = issubclass(reader, CocoDataset), issubclass(reader, XMLDataset)
        self.by_name = issubclass(reader, NamedCocoDataset | NamedVOCDataset)
        self.numbers_as_mmdet = _inherits(reader, CocoDataset, ('load_data_list', 'COCOAPI'))
        # A subclass that only sets METAINFO, as many users write, loses nothing when NamedCocoDataset stands in for it.
        self.replaceable = _inherits(reader, CocoDataset, BEHAVIOUR + PARSING)


def metric_family(metric: dict) -> str:
    """'coco' or 'voc' for those metrics and ours, 'coco-like' for a subclass, 'own' for the user's, else ''."""
    built = registered(METRICS, metric) or object
    if built in (CocoMetric, NamedCocoMetric):
        return 'coco'
    if built is VOCMetric:
        return 'voc'
    if built.__module__.startswith(('mmdet.', 'mmengine.')) or issubclass(built, LVISMetric):
        return ''
    return 'coco-like' if issubclass(built, CocoMetric) else 'own'
