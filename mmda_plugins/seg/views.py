"""The target's two views for segmentation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmcv.transforms import BaseTransform
from mmseg.datasets.transforms import PackSegInputs
from mmseg.registry import TRANSFORMS
from torch import Tensor

from ..data.images import read_mask
from ..data.labels import IGNORE
from ..data.transforms import FIRST_CODE, POSITIONS, position_codes
from ..data.views import Views, keeps_pixels, unwrap
from ..engine.batch import View


@TRANSFORMS.register_module()
class SegViews(Views):
    """`Views` for a segmentor. It ends a pipeline, in place of `PackSegInputs`.

    Each view's label map is 255 wherever a transform or the preprocessor has padded, which keeps padding out of every
    loss. Elsewhere it holds the stored pseudo-labels if there are any. If not it is 0, and the sample's `positions` say
    where in the original frame each pixel comes from.

    Args:
        shared, teacher, student, extra: see `Views`. Only `shared` may move pixels.

    Example:
        dict(type='SegViews', shared=[dict(type='RandomFlip', prob=0.5)], student=[dict(type='StrongColour')])
    """

    _pack = PackSegInputs(meta_keys=('img_path', 'ori_shape', 'img_shape', 'pseudo_label_path'))

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for transform in unwrap(self.shared):
            if getattr(transform, 'backend', None) == 'pillow':  # it resizes nothing but bytes
                transform.backend = 'cv2'

    def why_refused(self, transform: BaseTransform) -> str | None:
        return (
            None
            if keeps_pixels(transform)
            else 'it may move pixels, and the two views must line up. Put it in `shared`.'
        )

    def prepare(self, results: dict) -> dict:
        stored = results.get('pseudo_label_path')  # already class numbers: no label_map or reduce_zero_label applies
        codes = read_mask(stored) + np.float32(FIRST_CODE) if stored else position_codes(*results['img'].shape[:2])
        return dict(results, gt_seg_map=codes, seg_fields=['gt_seg_map'])

    def pack(self, results: dict) -> dict:
        values = results['gt_seg_map'] - FIRST_CODE  # negative on padding, whatever value that has
        stored = 'pseudo_label_path' in results
        packed = self._pack(dict(results, gt_seg_map=np.where(values < 0, IGNORE, values if stored else 0)))
        if not stored:
            packed['data_samples'].positions = torch.from_numpy(values)
        return packed


def frame_positions(view: View, size: Sequence[int]) -> tuple[Tensor, Tensor]:
    """For each cell of a map of `size`: its (N, h, w, 2) x and y in the original frame, from 0 to 1, and whether it
    lies in the frame at all.
    """
    height, width = view.images.shape[2:]
    padded = [
        F.pad(own, (0, width - own.shape[1], 0, height - own.shape[0]), value=-1)
        for own in (sample.positions for sample in view.samples)
    ]
    codes = F.interpolate(torch.stack(padded)[:, None], size, mode='nearest-exact')[:, 0].long()
    return (torch.stack([codes % POSITIONS, codes.clamp(min=0) // POSITIONS], 3) + 0.5) / POSITIONS, codes >= 0
