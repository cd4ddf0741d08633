"""Judging and using a trained model: scores, the report, predictions, and picking images to label."""

from .assessment import OUTPUTS, Model, assess, rehearse
from .compare_checkpoints import compare
from .comparison import Comparison
from .file_names import Files
from .labelling import Predictions, pick, predict
from .opening import trained_on
from .shift import Shift, describe_shift
from .training import Training

__all__ = [
    'OUTPUTS',
    'Comparison',
    'Files',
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
