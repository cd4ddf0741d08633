"""The teacher-student mechanism that both tasks use. Importing it also lets torch open mmengine's checkpoints."""

from .. import data as data
from . import pretrained as pretrained
from .calibration import TargetCalibration
from .checkpoint_hook import AtomicCheckpointHook
from .health import HealthGuard
from .loop import AdaptationLoop
from .mean_teacher import MeanTeacher
from .model import TeacherStudent
from .parts import Labeller, LossTerm, Refiner, named
from .plain_checkpoints import PlainCheckpoints
from .safe_load import allow_mmengine_checkpoints
from .step_outputs import StepOutputs
from .val_loop import BothNetworksValLoop

allow_mmengine_checkpoints()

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
