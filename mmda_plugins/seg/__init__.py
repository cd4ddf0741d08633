"""Adaptation for mmseg. `custom_imports = dict(imports=['mmda_plugins.seg'])` registers these parts."""

from .. import engine as engine
from .terms.discriminator import DynamicWeightDiscriminator
from .pseudo_labels import PseudoLabelledFolder
from .readers import (
    CityscapesIdsDataset,
    GTA5Dataset,
    LabelledMasks,
    LoadColourMask,
    LoadSynthiaAnnotations,
    MaskFolder,
    NamedIoUMetric,
    SynthiaDataset,
)
from .segmentor import MomentumSegmentor
from .terms.self_training import SelfTraining
from .smoothness import SmoothnessHook
from .views import SegViews

__all__ = [
    'CityscapesIdsDataset',
    'DynamicWeightDiscriminator',
    'GTA5Dataset',
    'LabelledMasks',
    'LoadColourMask',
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
