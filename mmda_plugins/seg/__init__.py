"""Adaptation for mmseg. `custom_imports = dict(imports=['mmda_plugins.seg'])` registers these parts."""

from .. import engine as engine
from .datasets import CityscapesIdsDataset, GTA5Dataset, LoadSynthiaAnnotations, MaskFolder, SynthiaDataset
from .discriminator import DynamicWeightDiscriminator
from .metric import NamedIoUMetric
from .pseudo_labels import PseudoLabelledFolder
from .segmentor import MomentumSegmentor
from .self_training import SelfTraining
from .smoothness import SmoothnessHook
from .views import SegViews

__all__ = [
    'CityscapesIdsDataset',
    'DynamicWeightDiscriminator',
    'GTA5Dataset',
    'LoadSynthiaAnnotations',
    'MaskFolder',
    'MomentumSegmentor',
    'NamedIoUMetric',
    'PseudoLabelledFolder',
    'SegViews',
    'SelfTraining',
    'SmoothnessHook',
    'SynthiaDataset',
]
