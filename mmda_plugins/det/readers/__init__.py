"""Data sets and metrics for boxes, which match classes by name."""

from .cityscapes import CityscapesBoxesDataset
from .coco import NamedCocoDataset, NamedCocoMetric
from .labelled import LabelledBoxes
from .voc import NamedVOCDataset, NamedVOCMetric

__all__ = [
    'CityscapesBoxesDataset',
    'LabelledBoxes',
    'NamedCocoDataset',
    'NamedCocoMetric',
    'NamedVOCDataset',
    'NamedVOCMetric',
]
