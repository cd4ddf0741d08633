"""The target's two views for segmentation."""

from typing import Any

from mmseg.datasets.transforms import PackSegInputs
from mmseg.registry import TRANSFORMS

from ..data.images import read_mask
from ..data.views import Views, keeps_pixels
from .layout import cell_map


@TRANSFORMS.register_module()
class SegViews(Views):
    """`Views` for a segmentor. It ends a pipeline, in place of `PackSegInputs`.

    Each view carries a label map: the stored pseudo-labels if there are any, or else each pixel's place in the
    original frame. Either way it is 255 wherever a transform or the preprocessor has padded, which keeps padding out
    of every loss.
    """

    _pack = PackSegInputs(meta_keys=('img_path', 'ori_shape', 'img_shape', 'pseudo_label_path'))

    def objection(self, transform: Any, part: str) -> str | None:
        if part == 'shared' or keeps_pixels(transform):
            return None
        return 'it may move pixels, and the two views must line up. Put it in `shared`.'

    def prepare(self, results: dict) -> dict:
        stored = results.get('pseudo_label_path')  # already class numbers: no label_map or reduce_zero_label applies
        labels = read_mask(stored) if stored else cell_map(*results['img'].shape[:2])
        return dict(results, gt_seg_map=labels, seg_fields=['gt_seg_map'])

    def pack(self, results: dict) -> dict:
        return self._pack(results)
