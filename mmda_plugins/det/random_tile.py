"""Training on large labelled images, a tile at a time."""

import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS

from ..data.tiles import Window
from ..formats import shapes

TRIES = 10  # for a tile with an object, since some heads cannot train on images without any


def _within(instance: dict, window: Window, size: tuple[int, int]) -> dict | None:
    corner = np.array(window[:2])
    box = np.reshape(instance['bbox'], (2, 2)).clip(window[:2], window[2:]) - corner
    if (box[1] - box[0]).min() < 1:
        return None
    moved, mask = dict(instance, bbox=box.ravel().tolist()), instance.get('mask')
    if isinstance(mask, dict):
        moved['mask'] = shapes.bitmap(0, shapes.pixels(mask, size)[window.slices]).region
    elif mask:
        moved['mask'] = [(np.reshape(part, (-1, 2)) - corner).ravel().tolist() for part in mask]
    return moved


@TRANSFORMS.register_module()
class RandomTile(BaseTransform):
    """Make a random square of an image the sample. It goes before `LoadAnnotations`, so that no large mask is drawn.

    Args:
        side: in pixels. An image that is no larger is left as it is.

    Example:
        pipeline=[dict(type='LoadImageFromFile'), dict(type='RandomTile', side=512), dict(type='LoadAnnotations'), ...]
    """

    def __init__(self, side: int) -> None:
        self.side = side

    def transform(self, results: dict) -> dict:
        height, width = results['img'].shape[:2]
        if max(height, width) <= self.side:
            return results
        for _ in range(TRIES):
            left, top = (int(np.random.randint(max(length - self.side, 0) + 1)) for length in (width, height))
            window = Window(left, top, min(left + self.side, width), min(top + self.side, height))
            if instances := [one for item in results['instances'] if (one := _within(item, window, (width, height)))]:
                break
        image = results['img'][window.slices].copy()
        height, width = shape = image.shape[:2]
        return dict(
            results, img=image, instances=instances, img_shape=shape, ori_shape=shape, height=height, width=width
        )
