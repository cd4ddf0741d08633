"""What both tasks share: image folders, the streams of a batch, views, checks and derived folders."""

from .appearance import MaskBlocks, RandomRestyle, StrongColour
from .folder import ImageFolder
from .streams import DomainStreams

__all__ = ['DomainStreams', 'ImageFolder', 'MaskBlocks', 'RandomRestyle', 'StrongColour']
