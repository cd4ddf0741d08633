"""The colour of each class, the same in pictures, legends and plots."""

from matplotlib import colormaps

_COLOURS = (*colormaps['tab10'].colors, *colormaps['tab20b'].colors, *colormaps['tab20'].colors[1::2])


def colour_of(label: int) -> tuple[int, ...]:
    """RGB, from 0 to 255."""
    return tuple(round(255 * part) for part in _COLOURS[label % len(_COLOURS)])


def hex_colour(label: int) -> str:
    return '#' + bytes(colour_of(label)).hex()
