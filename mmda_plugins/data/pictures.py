"""Laying images out for people to look at."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import cv2
import numpy as np

Item = TypeVar('Item')
CAPTION = 24  # pixels above each row


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` items, evenly spaced."""
    return [items[index] for index in np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)]


def fit(image: np.ndarray, side: int, interpolation: int = cv2.INTER_AREA) -> np.ndarray:
    """The image with its longer side at `side` pixels."""
    factor = side / max(image.shape[:2])
    return cv2.resize(
        image, [max(round(length * factor), 1) for length in image.shape[1::-1]], interpolation=interpolation
    )


def sheet(rows: Mapping[str, Sequence[np.ndarray]], side: int = 240) -> np.ndarray:
    """One BGR picture of captioned rows of images."""
    bands = []
    for caption, images in rows.items():
        cells = [fit(image, side) for image in images]
        band = np.full(
            (CAPTION + max(len(cell) for cell in cells), (side + 4) * max(map(len, rows.values())), 3), 255, np.uint8
        )
        cv2.putText(band, caption, (2, CAPTION - 7), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 0, 0), 1, cv2.LINE_AA)
        for index, cell in enumerate(cells):
            band[CAPTION : CAPTION + len(cell), index * (side + 4) :][:, : cell.shape[1]] = cell
        bands.append(band)
    return np.vstack(bands)
