"""Moving an 8-bit image's values into another order in memory. NumPy and torch do it value by value, 15 to 50 times
slower than OpenCV. Other images are left to them."""

import cv2
import numpy as np


def _is_colour(image: np.ndarray) -> bool:
    return image.dtype == np.uint8 and image.shape[2:] == (3,)


def interleaved(image: np.ndarray) -> np.ndarray:
    """The same image, contiguous. `RandomFlip` leaves a view that runs backwards."""
    if _is_colour(image) and image.strides[1] < 0:
        return cv2.flip(image[:, ::-1], 1)
    return np.ascontiguousarray(image)


def planar(results: dict) -> dict:
    """A transform that stores the (H, W, C) image channel after channel, so that packing it copies nothing."""
    if not _is_colour(results['img']):
        return results
    planes = np.empty((3, *results['img'].shape[:2]), np.uint8)
    cv2.split(interleaved(results['img']), list(planes))
    return dict(results, img=planes.transpose(1, 2, 0))
