"""Where in the frame each class tends to be: sky at the top, the specimen in the middle."""

from typing import Any

import cv2
import numpy as np

from ..data.checks import mask_label
from ..data.images import read_mask
from ..data.walk import leaves

GRID = 15  # cells a side; their numbers fit in a label map, under 255
MASKS = 200  # read of each source data set, at most


def cell_map(height: int, width: int) -> np.ndarray:
    """Each pixel's cell, numbered row by row."""
    rows, columns = (np.arange(side) * GRID // side for side in (height, width))
    return (rows[:, None] * GRID + columns).astype(np.uint8)


def layout_factors(counts: np.ndarray, floor: float = 0.05, usual: float = 0.25) -> np.ndarray:
    """From (cells, K) pixel counts: P(class | cell) / (`usual` · P(class)), kept between `floor` and 1.

    So a class is discouraged only where the source hardly ever has it, and is never pushed where it is common.
    """
    in_cell = counts / counts.sum(1, keepdims=True).clip(min=1e-9)
    overall = counts.sum(0) / max(counts.sum(), 1e-9)
    ratio = np.where((overall > 0) & counts.any(1, keepdims=True), in_cell / overall.clip(min=1e-12), 1)
    return (ratio / usual).clip(floor, 1)


def source_layout(dataset: Any, classes: int) -> np.ndarray:
    """(GRID * GRID, K) factors, from evenly spaced masks of the source."""
    counts = np.zeros((GRID * GRID, classes))
    for leaf in leaves(dataset):
        for index in np.unique(np.linspace(0, len(leaf) - 1, MASKS).astype(int)).tolist():
            record = leaf.get_data_info(index)
            mask = read_mask(record['seg_map_path'], record.get('red_channel', False))
            stride = max(min(mask.shape) // (8 * GRID), 1)
            values, where = np.unique(mask[::stride, ::stride], return_inverse=True)
            labels = np.array([mask_label(int(value), record) for value in values])[where.ravel()]
            known = labels < classes
            np.add.at(counts, (cell_map(*mask.shape)[::stride, ::stride].ravel()[known], labels[known]), 1)
    blurred = cv2.GaussianBlur(counts.reshape(GRID, GRID, classes), (0, 0), 0.8, borderType=cv2.BORDER_REPLICATE)
    return layout_factors(blurred.reshape(-1, classes))
