"""The target's two views for detection, and geometric transforms that pseudo-boxes can follow."""

import copy

import cv2
import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmdet.datasets import transforms as mmdet_transforms
from mmdet.datasets.transforms.geometric import GeomTransform
from mmdet.registry import TRANSFORMS
from mmdet.structures.mask import BitmapMasks, PolygonMasks

from ..data.layout import interleaved
from ..data.views import Views, keeps_pixels

# These keep `homography_matrix` true, or only pad right and below. Your own says so with `tracks_homography = True`.
TRACKED = (
    mmdet_transforms.Resize,
    mmdet_transforms.RandomFlip,
    mmdet_transforms.RandomCrop,
    mmdet_transforms.Pad,
    mmdet_transforms.ResizeShortestEdge,
    GeomTransform,
)
META_KEYS = ('img_id', 'img_path', 'ori_shape', 'img_shape', 'scale_factor', 'homography_matrix')


def is_tracked(transform: BaseTransform) -> bool:
    return keeps_pixels(transform) or getattr(transform, 'tracks_homography', isinstance(transform, TRACKED))


@TRANSFORMS.register_module()
class DetViews(Views):
    """`Views` for a detector. It ends a pipeline, in place of `PackDetInputs`.

    Args:
        shared, teacher, student, extra: see `Views`. Pseudo-boxes follow any geometry that differs between views.

    Example:
        dict(type='DetViews', shared=[dict(type='RandomFlip', prob=0.5)], student=[dict(type='StrongColour')])
    """

    _pack = mmdet_transforms.PackDetInputs(meta_keys=META_KEYS)

    def why_refused(self, transform: BaseTransform) -> str | None:
        if is_tracked(transform):
            return None
        return (
            'it records no homography_matrix, so pseudo-boxes could not follow it. Use Resize, RandomResize, '
            'RandomZoom, RandomCrop, RandomCropOrPad, RandomFlip, Rotate, ShearX/Y or TranslateX/Y.'
        )

    def prepare(self, results: dict) -> dict:
        return {'scale_factor': (1.0, 1.0), **results}

    def pack(self, results: dict) -> dict:
        packed = self._pack(results)
        if 'border' in results:  # the centre and corner heads would subtract this padding from their boxes
            packed['data_samples'].set_metainfo(dict(border=np.zeros(4, np.float32)))
        packed['data_samples'].gt_instances.bboxes = torch.zeros(0, 4)  # which a preprocessor may read
        del packed['data_samples'].ignored_instances  # it has no `bboxes`, which assigners would read
        return packed


@TRANSFORMS.register_module()
class RandomCropOrPad(BaseTransform):
    """UMT's augmentation of unlabelled images: each side is cropped or padded by a random share of the size.

    Args:
        share: the range; negative crops, and positive pads with the image's mean colour.
        keep_size: only shift the image, for models whose preprocessor does not pad to their stride.

    Example:
        student=[dict(type='RandomCropOrPad', share=(-0.05, 0.1))]
    """

    tracks_homography = True

    def __init__(self, share: tuple[float, float] = (-0.05, 0.1), keep_size: bool = False) -> None:
        self.share, self.keep_size = share, keep_size

    def transform(self, results: dict) -> dict:
        if 'gt_bboxes' in results:
            raise ValueError('RandomCropOrPad is for unlabelled images: it does not move ground-truth boxes.')
        image = results['img']
        height, width = image.shape[:2]
        left, right, top, bottom = (np.random.uniform(*self.share, 4) * [width, width, height, height]).round()
        shift = np.array([[1, 0, left], [0, 1, top], [0, 0, 1]], np.float32)
        results['img'] = cv2.warpAffine(
            image,
            shift[:2],
            (width, height) if self.keep_size else (int(width + left + right), int(height + top + bottom)),
            flags=cv2.INTER_NEAREST,
            borderValue=cv2.mean(image),
        )
        results['img_shape'] = results['img'].shape[:2]
        results['homography_matrix'] = shift @ results.get('homography_matrix', np.eye(3, dtype=np.float32))
        return results


def turn_left(results: dict) -> None:
    """Turn a sample's image and labels by a quarter."""
    height, width = results['img'].shape[:2]
    matrix = np.array([[0, 1, 0], [-1, 0, width], [0, 0, 1]], np.float32)
    for key in {'img', 'gt_seg_map'} & results.keys():
        results[key] = np.ascontiguousarray(np.rot90(results[key]))
    if 'gt_bboxes' in results:
        results['gt_bboxes'].project_(matrix)
    if isinstance(masks := results.get('gt_masks'), BitmapMasks):
        results['gt_masks'] = BitmapMasks(np.rot90(masks.masks, axes=(1, 2)), width, height)
    elif masks is not None:
        polygons = [[(part.reshape(-1, 2)[:, ::-1] * [1, -1] + [0, width]).ravel() for part in one] for one in masks]
        results['gt_masks'] = PolygonMasks(polygons, width, height)
    results['img_shape'] = width, height
    results['homography_matrix'] = matrix @ results.get('homography_matrix', np.eye(3, dtype=np.float32))


@TRANSFORMS.register_module()
class RandomZoom(BaseTransform):
    """Scale jitter at no extra cost: resize by a random factor, then crop to at most the size that came in.

    An image that would lose all its boxes is left as it is, since some heads cannot train on such images.

    Args:
        factors: the range, drawn evenly on a log scale.
        keep_size: pad a shrunk image back to its size, for models whose preprocessor does not pad to their stride.
        turn: also turn the image by a random number of quarters, for images that have no up.

    Example:
        student=[dict(type='RandomZoom', factors=(0.5, 2.0), turn=True)]
    """

    tracks_homography = True

    def __init__(self, factors: tuple[float, float] = (0.7, 1.4), keep_size: bool = False, turn: bool = False) -> None:
        self.factors, self.keep_size, self.turn = factors, keep_size, turn

    def transform(self, results: dict) -> dict:
        height, width = results['img'].shape[:2]
        factor = np.exp(np.random.uniform(*np.log(self.factors)))
        zoomed = {key: interleaved(value) if key == 'img' else copy.copy(value) for key, value in results.items()}
        if 'gt_bboxes' in zoomed:  # boxes are changed in place
            zoomed['gt_bboxes'] = copy.deepcopy(zoomed['gt_bboxes'])
        if zoomed['img'].dtype == np.int64:  # as CopyPaste leaves it, and OpenCV cannot resize it
            zoomed['img'] = zoomed['img'].astype(np.float32)
        zoomed = mmdet_transforms.Resize(scale=(max(round(width * factor), 1), max(round(height * factor), 1)))(zoomed)
        for _ in range(np.random.randint(4) if self.turn else 0):
            turn_left(zoomed)
        zoomed = mmdet_transforms.RandomCrop(
            (width, height), allow_negative_crop=not len(results.get('gt_bboxes', ()))
        )(zoomed)
        if zoomed is None:
            return results
        zoomed['scale_factor'] = tuple(np.multiply(results.get('scale_factor', 1.0), zoomed['scale_factor']).tolist())
        zoomed.pop('pad_shape', None)
        if self.keep_size:
            zoomed = mmdet_transforms.Pad(size=(width, height), pad_val=dict(img=float(zoomed['img'].mean()), seg=255))(
                zoomed
            )
        return zoomed
