"""The pseudo-labeller for detection: a weak view in, confident objects out."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from mmcv.ops import batched_nms
from mmdet.structures import DetDataSample
from mmdet.structures.mask import mask2bbox
from mmengine.config import ConfigDict
from mmengine.structures import InstanceData

from ..engine.attributes import replaced
from ..engine.batch import View
from ..errors import InputError
from .anatomy import needs_masks
from .boxes import voted_boxes
from .confidence import ConfidenceBranchRoIHead
from .passes import Features, predictions, without_masks

Refiner = Callable[[InstanceData, Any], InstanceData]  # from one image's candidates and its sample, to other candidates
CANDIDATE = 0.05  # the score from which a refiner is shown a box
VOTER = 0.3  # the score from which a box has a vote
NO_CAP = 100_000


class PseudoBoxes(NamedTuple):
    instances: list[InstanceData]  # of each image, in the weak view's coordinates
    features: Features  # of the network that found them


def _in_own_frame(sample: Any) -> DetDataSample:
    """A sample whose original image is the view, since some heads resize to that whatever `rescale` says."""
    return DetDataSample(metainfo=dict(sample.metainfo, ori_shape=sample.img_shape, scale_factor=(1.0, 1.0)))


class BoxLabeller:
    """Keeps a detector's own predictions that score above `score_thr`, after per-class NMS at `nms_iou`.

    `refiners`, such as a second teacher, change the candidates before the threshold. With `voting`, the boxes that NMS
    removes have a say in the edges of those that it keeps.
    """

    def __init__(
        self, score_thr: float, nms_iou: float, refiners: Sequence[Refiner] = (), voting: bool = False
    ) -> None:
        if not 0 <= score_thr < 1:
            raise InputError(f'score_thr must be at least 0 and under 1, not {score_thr}.')
        self.score_thr, self.nms_iou, self.refiners, self.voting = score_thr, nms_iou, list(refiners), voting

    def _test_settings(self, detector: Any, above: float) -> contextlib.AbstractContextManager:
        """A RoI head that thresholds before NMS is given our limits, and no cap: crowded images hold many objects."""
        head = getattr(detector, 'roi_head', None)
        if head is None or 'nms' not in (head.test_cfg or {}):
            return contextlib.nullcontext()
        nms = dict(head.test_cfg['nms'], iou_threshold=1.0 if self.voting else self.nms_iou)
        settings = ConfigDict({**head.test_cfg, 'score_thr': above, 'nms': nms, 'max_per_img': NO_CAP})
        tau = dict(scores_with_tau=True) if isinstance(head, ConfidenceBranchRoIHead) else {}
        return replaced(head, test_cfg=settings, **tau)

    def _select(self, found: InstanceData, above: float) -> InstanceData:
        kept = found[found.scores > above]
        if not len(kept):
            return kept
        kept = kept[batched_nms(kept.bboxes, kept.scores, kept.labels, dict(iou_threshold=self.nms_iou))[1]]
        if self.voting:
            kept.bboxes = voted_boxes(kept, found)
        return kept

    @torch.no_grad()
    def __call__(self, detector: Any, weak: View, above: float | None = None) -> PseudoBoxes:
        """`above` stands in for `score_thr`."""
        above = self.score_thr if above is None else above
        least = min(above, CANDIDATE if self.refiners else VOTER if self.voting else above)
        features, with_masks = detector.extract_feat(weak.images), needs_masks(detector)
        with without_masks(detector), self._test_settings(detector, least):
            results = predictions(detector, weak.images, features, [_in_own_frame(sample) for sample in weak.samples])
        instances = []
        for result, sample in zip(results, weak.samples, strict=True):
            given = result.pred_instances[result.pred_instances.scores > least]
            found = InstanceData(bboxes=given.bboxes.float(), scores=given.scores.float(), labels=given.labels.long())
            if with_masks:  # some of these heads leave the boxes at zero
                found.masks, found.bboxes = given.masks, found.bboxes if found.bboxes.any() else mask2bbox(given.masks)
            for refine in self.refiners:
                found = refine(self._select(found, least), sample)
            instances.append(self._select(found, above))
        return PseudoBoxes(instances, features)
