"""Adaptation for mmdet. `custom_imports = dict(imports=['mmda_plugins.det'])` registers these parts."""

from mmdet.models.dense_heads import SSDHead

from ..engine.compat import patch_ssd
from .boxes import from_original_image
from .confidence import ConfidenceBranchRoIHead
from .detector import UnbiasedMeanTeacher
from .labeller import BoxLabeller, TeacherLabeller
from .outputs import DetOutputs
from .random_tile import RandomTile
from .readers.cityscapes import CityscapesBoxesDataset
from .readers.coco import NamedCocoDataset, NamedCocoMetric
from .readers.labelled import LabelledBoxes
from .readers.voc import NamedVOCDataset, NamedVOCMetric
from .task import Detection
from .terms.distill import CrossDomainDistillHead
from .terms.soft_distill import SoftDistillHead
from .terms.supervised import SupervisedLoss
from .vgg import VGG16, VGG16BBoxHead
from .views import DetViews, RandomCropOrPad, RandomZoom

patch_ssd(SSDHead)

__all__ = [
    'BoxLabeller',
    'CityscapesBoxesDataset',
    'ConfidenceBranchRoIHead',
    'CrossDomainDistillHead',
    'DetOutputs',
    'DetViews',
    'Detection',
    'LabelledBoxes',
    'NamedCocoDataset',
    'NamedCocoMetric',
    'NamedVOCDataset',
    'NamedVOCMetric',
    'RandomCropOrPad',
    'RandomTile',
    'RandomZoom',
    'SoftDistillHead',
    'SupervisedLoss',
    'TeacherLabeller',
    'UnbiasedMeanTeacher',
    'VGG16',
    'VGG16BBoxHead',
    'from_original_image',
]
