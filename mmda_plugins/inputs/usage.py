"""How a command uses the user's model, beyond what its config says."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import InputError

SMALLEST_TILE, LARGEST_TILE = 32, 8192


@dataclass(frozen=True)
class Usage:
    """
    Attributes:
        tile: the side of the tiles in which target images are read. 0 reads them whole, and so does None, but only
            unless the model is seen to lose its objects that way.
        classes: the words of `--classes`.
        amp: whether it predicts in mixed precision.
    """

    tile: int | None = None
    classes: Sequence[str] = ()
    amp: bool = False

    def __post_init__(self) -> None:
        if self.tile and not (isinstance(self.tile, int) and SMALLEST_TILE <= self.tile <= LARGEST_TILE):
            raise InputError(
                f'--tile takes a side from {SMALLEST_TILE} to {LARGEST_TILE} pixels, or 0 for whole images, not '
                f'{self.tile!r}.'
            )
        if isinstance(self.classes, str):
            raise InputError(f'The classes are a list of words, such as [{self.classes!r}].')

    def options(self) -> list[str]:
        """As they are typed, for a command that goes on from this one."""
        words = [] if self.tile is None else ['--tile', str(self.tile)]
        return [*words, '--classes', *self.classes] if self.classes else words
