"""Adaptation for mmdet. `custom_imports = dict(imports=['mmda_plugins.det'])` registers these parts."""

from .. import engine as engine
from . import ssd as ssd
from .confidence import ConfidenceBranchRoIHead
from .detector import UnbiasedMeanTeacher
from .readers import (
    CityscapesBoxesDataset,
    LabelledBoxes,
    NamedCocoDataset,
    NamedCocoMetric,
    NamedVOCDataset,
    NamedVOCMetric,
)
from .terms.distill import CrossDomainDistillHead
from .terms.soft_distill import SoftDistillHead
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
