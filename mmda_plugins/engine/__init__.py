"""The teacher-student mechanism that both tasks use. Importing it also applies the patches of `compat.py`."""

from .. import data as data
from .calibration import TargetCalibration
from .checkpoint_hook import AtomicCheckpointHook
from .compat import patch_checkpoint_loading
from .health import HealthGuard
from .loop import AdaptationLoop
from .mean_teacher import MeanTeacher
from .model import TeacherStudent
from .parts import Labeller, LossTerm, Refiner, named
from .plain_checkpoints import PlainCheckpoints
from .step_outputs import StepOutputs
from .val_loop import BothNetworksValLoop

patch_checkpoint_loading()

__all__ = [
    'AdaptationLoop',
    'AtomicCheckpointHook',
    'HealthGuard',
    'Labeller',
    'LossTerm',
    'MeanTeacher',
    'PlainCheckpoints',
    'Refiner',
    'StepOutputs',
    'TargetCalibration',
    'TeacherStudent',
    'BothNetworksValLoop',
    'named',
]
