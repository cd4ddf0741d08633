"""Transforms that change how an image looks and move no pixel, for both toolboxes."""

import functools
from collections.abc import Sequence

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.registry import TRANSFORMS

from .images import read_image
from .layout import interleaved
from .styles import style_named
from .walk import build_dataset, records

GREY = np.array([0.114, 0.587, 0.299])  # BGR


class _Appearance(BaseTransform):
    """Changes an image of any type and range, and hands back the type that it was given."""

    keeps_pixels = True

    def change(self, image: np.ndarray) -> np.ndarray:
        """`image` is (H, W, C), and 8-bit or float32."""
        raise NotImplementedError

    def transform(self, results: dict) -> dict:
        image = results['img']
        given = interleaved(np.atleast_3d(image)).astype(
            np.uint8 if image.dtype == np.uint8 else np.float32, copy=False
        )
        changed = self.change(given).reshape(image.shape)
        if image.dtype != np.uint8:
            changed = changed.clip(*value_limits(image))
        results['img'] = changed.astype(image.dtype, copy=False)
        return results


def value_limits(image: np.ndarray) -> tuple[float, float]:
    """What a changed image is clipped to: 0 and 255 where it keeps within them, or else the limits of its type."""
    limits = np.iinfo(image.dtype) if image.dtype.kind in 'iu' else np.finfo(image.dtype)
    return 0 if image.min() >= 0 else limits.min, min(255, limits.max) if image.max() <= 255 else limits.max


def colour_matrix(brightness: float, contrast: float, saturation: float, hue: float, mean_grey: float) -> np.ndarray:
    """The 3x4 affine map of BGR that scales brightness, contrast and saturation, and turns hue by `hue` turns."""
    angle = 2 * np.pi * hue
    cross = np.array([[0, 1, -1], [-1, 0, 1], [1, -1, 0]]) / np.sqrt(3)
    turn = np.cos(angle) * np.eye(3) + (1 - np.cos(angle)) / 3 + np.sin(angle) * cross  # about the grey axis
    linear = brightness * contrast * turn @ (saturation * np.eye(3) + (1 - saturation) * GREY)
    return np.hstack([linear, np.full((3, 1), brightness * (1 - contrast) * mean_grey)])


@TRANSFORMS.register_module()
class StrongColour(_Appearance):
    """Colour jitter, greyscale and blur: the usual strong view. Without three channels, the colours are left alone.

    Args:
        jitter: brightness, contrast and saturation are each scaled by 1 ± this.
        hue: the largest turn of hue, as a share of the circle.
        prob, grey_prob, blur_prob: how often the jitter, greyscale and blur apply.
        max_sigma: the strongest blur, in pixels.

    Example:
        student=[dict(type='StrongColour', hue=0, grey_prob=0)]
    """

    def __init__(
        self,
        jitter: float = 0.4,
        hue: float = 0.1,
        prob: float = 0.8,
        grey_prob: float = 0.2,
        blur_prob: float = 0.5,
        max_sigma: float = 1.5,
    ) -> None:
        self.jitter, self.hue, self.max_sigma = jitter, hue, max_sigma
        self.prob, self.grey_prob, self.blur_prob = prob, grey_prob, blur_prob

    def change(self, image: np.ndarray) -> np.ndarray:
        coloured = image.shape[2] == 3
        if np.random.rand() < self.prob:
            brightness, contrast, saturation = np.random.uniform(1 - self.jitter, 1 + self.jitter, 3)
            hue = np.random.uniform(-self.hue, self.hue)
            if coloured:
                means = [cv2.mean(plane)[0] for plane in cv2.split(image)]  # quicker than of all three at once
                matrix = colour_matrix(brightness, contrast, saturation, hue, GREY @ means)
                image = cv2.transform(image, matrix)
            else:
                image = cv2.addWeighted(
                    image, brightness * contrast, image, 0, brightness * (1 - contrast) * image.mean()
                )
        if np.random.rand() < self.grey_prob and coloured:
            image = cv2.transform(image, np.tile(GREY, (3, 1)))
        if np.random.rand() < self.blur_prob:
            image = cv2.GaussianBlur(image, (0, 0), np.random.uniform(0.1, self.max_sigma))
        return image


@TRANSFORMS.register_module()
class MaskBlocks(_Appearance):
    """Hide random square blocks under the image's mean colour, so that the student must use context.

    As in "MIC: Masked Image Consistency for Context-Enhanced Domain Adaptation" (Hoyer et al., 2023).

    Args:
        ratio: each block's chance of being hidden.
        blocks: how many blocks span the short side.
        prob: how often an image is masked at all.

    Example:
        student=[dict(type='MaskBlocks', ratio=0.7)]
    """

    def __init__(self, ratio: float = 0.5, blocks: int = 16, prob: float = 1.0) -> None:
        self.ratio, self.blocks, self.prob = ratio, blocks, prob

    def change(self, image: np.ndarray) -> np.ndarray:
        if np.random.rand() >= self.prob:
            return image
        height, width = image.shape[:2]
        side = max(min(height, width) // self.blocks, 1)
        hidden = np.random.rand(-(-height // side), -(-width // side)) < self.ratio
        rows = image[::4]  # summed whole, which is quicker than picking every fourth column first
        mean = rows.sum(0, np.float32)[::4].mean(0, np.float64) / len(rows)
        block = np.full((side, side, image.shape[2]), mean, image.dtype)
        image = image.copy()
        for top, left in side * np.argwhere(hidden):
            image[top : top + side, left : left + side] = block[: height - top, : width - left]
        return image


@TRANSFORMS.register_module()
class Negative(_Appearance):
    """Swap light and dark, in an image of 8-bit values.

    Args:
        prob: how often.

    Example:
        student=[dict(type='Negative', prob=0.5)]
    """

    def __init__(self, prob: float = 1.0) -> None:
        self.prob = prob

    def change(self, image: np.ndarray) -> np.ndarray:
        return 255 - image if np.random.rand() < self.prob else image


@functools.lru_cache(maxsize=512)
def _thumbnail(path: str) -> np.ndarray:
    return cv2.resize(read_image(path), (128, 128), interpolation=cv2.INTER_NEAREST)


@TRANSFORMS.register_module()
class RandomRestyle(_Appearance):
    """Give the image the look of a random image of another domain, with no translated set on the disk.

    It works on three channels of 8-bit values, so it goes straight after loading.

    Args:
        like: the folder of the other domain's images, or an `ImageFolder`'s config.
        methods: one is drawn each time, from 'colour', 'histogram' and 'fourier'.
        prob: how often an image is restyled.
        invert: first make it a negative, for a domain that is light where this one is dark.

    Example:
        pipeline=[dict(type='LoadImageFromFile'), dict(type='RandomRestyle', like='new_images/'), ...]
    """

    def __init__(
        self,
        like: str | dict,
        methods: Sequence[str] = ('colour', 'histogram'),
        prob: float = 0.5,
        invert: bool = False,
    ) -> None:
        images = build_dataset(dict(type='ImageFolder', root=like) if isinstance(like, str) else like)
        self.paths, self.prob = [record['img_path'] for record in records(images)], prob
        self.styles, self.invert = [style_named(method) for method in methods], invert

    def change(self, image: np.ndarray) -> np.ndarray:
        if np.random.rand() >= self.prob:
            return image
        if self.invert:
            image = 255 - image
        reference = _thumbnail(self.paths[np.random.randint(len(self.paths))])
        return self.styles[np.random.randint(len(self.styles))](image.astype(np.uint8, copy=False), reference)
