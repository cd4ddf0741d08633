"""Translation without training: give an 8-bit BGR image the look of a reference image."""

from collections.abc import Callable, Iterable

import cv2
import numpy as np

from ..errors import InputError


def match_colour(image: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """In each Lab channel, (x - mean) / std * reference std + reference mean."""
    lab = cv2.cvtColor(image, cv2.COLOR_BGR2Lab)
    mean, std = (value.T for value in cv2.meanStdDev(lab))
    new_mean, new_std = (value.T for value in cv2.meanStdDev(cv2.cvtColor(reference, cv2.COLOR_BGR2Lab)))
    table = (np.arange(256)[:, None] - mean) / np.maximum(std, 1) * new_std + new_mean  # (256, 3)
    return cv2.cvtColor(cv2.LUT(lab, table.round().clip(0, 255).astype(np.uint8)[None]), cv2.COLOR_Lab2BGR)


def match_histogram(image: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """In each channel, map a value to the reference's value of the same rank."""
    table = np.empty((1, 256, 3), np.uint8)
    for channel in range(3):
        own, other = (
            cv2.calcHist([x], [channel], None, [256], [0, 256]).ravel().astype(float) for x in (image, reference)
        )
        ranks = (own.cumsum() - own / 2) / own.sum()
        table[0, :, channel] = np.searchsorted(other.cumsum() / other.sum(), ranks).clip(0, 255)
    return cv2.LUT(image, table)


def match_fourier(image: np.ndarray, reference: np.ndarray, half_width: float = 0.01) -> np.ndarray:
    """Keep the image's phases, and take the reference's amplitudes up to `half_width` x the short side cycles."""
    height, width = image.shape[:2]
    spectrum = np.fft.rfft2(image, axes=(0, 1))
    other = np.fft.rfft2(cv2.resize(reference, (width, height), interpolation=cv2.INTER_AREA), axes=(0, 1))
    cycles = int(half_width * min(height, width))
    low = np.ix_(np.arange(-cycles, cycles + 1), np.arange(cycles + 1))
    spectrum[low] = np.abs(other[low]) * np.exp(1j * np.angle(spectrum[low]))
    return np.fft.irfft2(spectrum, (height, width), axes=(0, 1)).round().clip(0, 255).astype(np.uint8)


def colour_stats(images: Iterable[np.ndarray]) -> np.ndarray:
    """A domain's colours: each image's three means and three deviations in CIELAB units, averaged over the images."""
    return np.mean([cv2.meanStdDev(cv2.cvtColor(np.float32(x) / 255, cv2.COLOR_BGR2Lab)) for x in images], 0).ravel()


def polarity(image: np.ndarray) -> float:
    """1 if the details that stand out most are lighter than their surroundings, and -1 if they are darker."""
    grey = image.mean(2, dtype=np.float32)
    detail = grey - cv2.GaussianBlur(grey, (0, 0), max(grey.shape) / 32)
    return float(np.sign((detail**3).mean()))


def opposite_polarity(source: Iterable[np.ndarray], target: Iterable[np.ndarray]) -> bool:
    """Whether 95% of the pairs of a source and a target image differ in polarity. In ordinary scenes it varies."""
    one, other = (np.mean([polarity(image) for image in images]) for images in (source, target))
    return bool((1 - one * other) / 2 >= 0.95)


STYLES = dict(colour=match_colour, histogram=match_histogram, fourier=match_fourier)


def style_named(method: str) -> Callable[..., np.ndarray]:
    if method not in STYLES:
        raise InputError(f'{method!r} is not one of the methods that need no training: {", ".join(STYLES)}.')
    return STYLES[method]  # type: ignore[return-value]
