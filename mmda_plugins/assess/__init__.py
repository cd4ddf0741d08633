"""Judging and using a trained model: scores, the report, predictions, and picking images to label."""

from ..engine.provenance import trained_on
from .assessment import OUTPUTS, Model, assess, rehearse
from .compare_checkpoints import compare
from .comparison import Comparison
from .file_names import Files
from .inference import Predictor
from .labelling import Predictions, pick, predict
from .shift import Shift, describe_shift
from .shrinking import check_scale
from .training import Training

__all__ = [
    'OUTPUTS',
    'Comparison',
    'Files',
    'Model',
    'Predictions',
    'Predictor',
    'Shift',
    'Training',
    'assess',
    'check_scale',
    'compare',
    'describe_shift',
    'pick',
    'predict',
    'rehearse',
    'trained_on',
]
