"""Adaptation for mmseg. `custom_imports = dict(imports=['mmda_plugins.seg'])` registers these parts."""

from .. import engine as engine
from .foundation import FoundationProbe
from .labeller import PixelLabeller, Sharpen, StoredLabeller, TeacherLabeller
from .outputs import SegOutputs
from .pseudo_labels import PseudoLabelledFolder
from .readers.datasets import CityscapesIdsDataset, GTA5Dataset, LoadSynthiaAnnotations, MaskFolder, SynthiaDataset
from .readers.labelled import LabelledMasks, LoadColourMask, LoadShapeMask
from .readers.metric import NamedIoUMetric
from .segmentor import MomentumSegmentor
from .smoothness import SmoothnessHook
from .task import Segmentation
from .terms.discriminator import DynamicWeightDiscriminator
from .terms.self_training import SelfTraining
from .terms.supervised import SupervisedLoss
from .views import SegViews

__all__ = [
    'CityscapesIdsDataset',
    'DynamicWeightDiscriminator',
    'FoundationProbe',
    'GTA5Dataset',
    'LabelledMasks',
    'LoadColourMask',
    'LoadShapeMask',
    'LoadSynthiaAnnotations',
    'MaskFolder',
    'MomentumSegmentor',
    'NamedIoUMetric',
    'PixelLabeller',
    'PseudoLabelledFolder',
    'SegOutputs',
    'SegViews',
    'Segmentation',
    'SelfTraining',
    'Sharpen',
    'SmoothnessHook',
    'StoredLabeller',
    'SupervisedLoss',
    'SynthiaDataset',
    'TeacherLabeller',
]
