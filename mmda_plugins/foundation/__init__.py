"""A second teacher: light heads on a frozen foundation model. It needs neither toolbox."""

from .boxes import BoxProbe
from .encoder import DEFAULT_MODEL, FrozenEncoder
from .pixels import PixelProbe

__all__ = ['DEFAULT_MODEL', 'BoxProbe', 'FrozenEncoder', 'PixelProbe']
