"""Adaptation for mmdet. `custom_imports = dict(imports=['mmda_plugins.det'])` registers these parts."""

from .. import engine as engine
from .confidence import ConfidenceBranchRoIHead
from .detector import UnbiasedMeanTeacher
from .distill import CrossDomainDistillHead, SoftDistillHead
from .readers import (
    CityscapesBoxesDataset,
    LabelledBoxes,
    NamedCocoDataset,
    NamedCocoMetric,
    NamedVOCDataset,
    NamedVOCMetric,
)
from .vgg import VGG16, VGG16BBoxHead
from .views import DetViews, RandomCropOrPad, RandomZoom

__all__ = [
    'CityscapesBoxesDataset',
    'ConfidenceBranchRoIHead',
    'CrossDomainDistillHead',
    'DetViews',
    'LabelledBoxes',
    'NamedCocoDataset',
    'NamedCocoMetric',
    'NamedVOCDataset',
    'NamedVOCMetric',
    'RandomCropOrPad',
    'RandomZoom',
    'SoftDistillHead',
    'UnbiasedMeanTeacher',
    'VGG16',
    'VGG16BBoxHead',
]
