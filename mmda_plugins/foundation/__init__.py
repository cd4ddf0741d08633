"""A second teacher: a light head on a frozen foundation model. It needs neither toolbox."""

from .encoder import DEFAULT_MODEL, FrozenEncoder
from .probe import PixelProbe
from .store import PredictionStore

__all__ = ['DEFAULT_MODEL', 'FrozenEncoder', 'PixelProbe', 'PredictionStore']
