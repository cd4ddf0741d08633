"""Adaptation for mmdet. `custom_imports = dict(imports=['mmda_plugins.det'])` registers these parts."""

from .. import engine as engine
from .cityscapes import CityscapesBoxesDataset
from .coco import NamedCocoDataset, NamedCocoMetric
from .confidence import ConfidenceBranchRoIHead
from .detector import UnbiasedMeanTeacher
from .distill import CrossDomainDistillHead, SoftDistillHead
from .vgg import VGG16, VGG16BBoxHead
from .views import DetViews, RandomCropOrPad, RandomZoom
from .voc import NamedVOCDataset, NamedVOCMetric

__all__ = [
    'CityscapesBoxesDataset',
    'ConfidenceBranchRoIHead',
    'CrossDomainDistillHead',
    'DetViews',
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
