"""Data sets, loaders and metrics for masks."""

from .datasets import CityscapesIdsDataset, GTA5Dataset, LoadSynthiaAnnotations, MaskFolder, SynthiaDataset
from .labelled import LabelledMasks, LoadColourMask, LoadShapeMask
from .metric import NamedIoUMetric

__all__ = [
    'CityscapesIdsDataset',
    'GTA5Dataset',
    'LabelledMasks',
    'LoadColourMask',
    'LoadShapeMask',
    'LoadSynthiaAnnotations',
    'MaskFolder',
    'NamedIoUMetric',
    'SynthiaDataset',
]
