"""Judging and using a trained model: scores, the report, predictions, and picking images to label."""

from .assessment import OUTPUTS, Model, assess, rehearse
from .comparing import compare
from .comparison import Comparison
from .labelling import Predictions, pick, predict
from .opening import trained_on
from .shift import Shift, describe_shift
from .training import Training

__all__ = [
    'OUTPUTS',
    'Comparison',
    'Model',
    'Predictions',
    'Shift',
    'Training',
    'assess',
    'compare',
    'describe_shift',
    'pick',
    'predict',
    'rehearse',
    'trained_on',
]
