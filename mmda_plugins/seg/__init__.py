"""Adaptation for mmseg. `custom_imports = dict(imports=['mmda_plugins.seg'])` registers these parts."""

from .. import engine as engine
from .pseudo_labels import PseudoLabelledFolder
from .readers import (
    CityscapesIdsDataset,
    GTA5Dataset,
    LabelledMasks,
    LoadColourMask,
    LoadShapeMask,
    LoadSynthiaAnnotations,
    MaskFolder,
    NamedIoUMetric,
    SynthiaDataset,
)
from .segmentor import MomentumSegmentor
from .smoothness import SmoothnessHook
from .terms.discriminator import DynamicWeightDiscriminator
from .terms.self_training import SelfTraining
from .views import SegViews

__all__ = [
    'CityscapesIdsDataset',
    'DynamicWeightDiscriminator',
    'GTA5Dataset',
    'LabelledMasks',
    'LoadColourMask',
    'LoadShapeMask',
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
