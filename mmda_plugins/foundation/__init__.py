"""A second teacher: a light head on a frozen foundation model. It needs neither toolbox."""

from .encoder import DEFAULT_MODEL, FrozenEncoder
from .probe import FitCosts, PixelProbe, fit_steps
from .store import PredictionStore

__all__ = ['DEFAULT_MODEL', 'FitCosts', 'FrozenEncoder', 'PixelProbe', 'PredictionStore', 'fit_steps']
