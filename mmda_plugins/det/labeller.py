"""The labellers of a detector: a weak view in, confident objects out."""

import contextlib
from collections.abc import Sequence

import torch
from mmcv.ops import batched_nms
from mmdet.models.detectors import BaseDetector
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmdet.structures.mask import mask2bbox
from mmdet.utils import InstanceList
from mmengine.config import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor

from ..engine.attributes import replaced
from ..engine.batch import View
from ..engine.model import TeacherStudent
from ..engine.parts import Labeller
from .boxes import voted_boxes
from .confidence import ConfidenceBranchRoIHead
from .networks import needs_masks, scores_by_softmax
from .outputs import DetOutputs
from .passes import predictions, without_masks

SOFTMAX_THRESHOLD, SIGMOID_THRESHOLD = 0.8, 0.4  # a focal loss leaves far lower scores for the same certainty
CANDIDATE = 0.05  # the score from which a refiner is shown a box
VOTER = 0.3  # the score from which a box has a vote
NO_CAP = 100_000


class BoxLabeller(Labeller[InstanceList, InstanceList]):
    """The base of a detector's labellers. It keeps the boxes that score above `threshold`, after per-class NMS.

    `predict(outputs)` returns an `InstanceData` for each image of `outputs.view('weak')`, with `bboxes` in that view's
    coordinates, `scores` and `labels`.

    Args:
        threshold: by default 0.8, or 0.4 for a detector whose classes each have a sigmoid.
        nms_iou: the overlap at which boxes of one class suppress each other.
        voting: a kept box's edges become the mean, weighted by score, of the boxes on that object.
        refiners: see `Labeller`.
    """

    def __init__(
        self, threshold: float | None = None, nms_iou: float = 0.3, voting: bool = False, refiners: Sequence[dict] = ()
    ) -> None:
        super().__init__(SOFTMAX_THRESHOLD if threshold is None else threshold, refiners)
        self._threshold_given, self.nms_iou, self.voting = threshold is not None, nms_iou, voting

    def attach(self, model: TeacherStudent) -> None:
        if not self._threshold_given and not scores_by_softmax(model.student):
            self.threshold = SIGMOID_THRESHOLD

    def _groups_of(self, labels: Tensor) -> Tensor:
        """-1 for a class that is in none. Without `class_groups`, each class is its own."""
        groups = torch.full_like(labels, -1) if self.class_groups else labels
        for number, members in enumerate(self.class_groups):
            groups[torch.isin(labels, labels.new_tensor(members))] = number
        return groups

    def _confident(self, found: InstanceData) -> InstanceData:
        groups = self._groups_of(found.labels)
        is_kept = (found.scores > self.threshold) & (groups >= 0)
        if not len(kept := found[is_kept]):
            return kept
        kept = kept[batched_nms(kept.bboxes, kept.scores, groups[is_kept], dict(iou_threshold=self.nms_iou))[1]]
        if self.voting:
            kept.bboxes = voted_boxes(kept, found)
        return kept

    def select(self, prediction: InstanceList, weak: View) -> InstanceList:
        return [self._confident(found) for found in prediction]


def _in_own_frame(sample: DetDataSample) -> DetDataSample:
    """A sample whose original image is the view, since some heads resize to that whatever `rescale` says."""
    return DetDataSample(metainfo=dict(sample.metainfo, ori_shape=sample.img_shape, scale_factor=(1.0, 1.0)))


@MODELS.register_module()
class TeacherLabeller(BoxLabeller):
    """The teacher's own predictions as pseudo-labels, as in Mean Teacher (Tarvainen and Valpola, 2017).

    With a confidence branch, a box's score is sqrt(τ·p).

    Args:
        threshold, nms_iou, voting, refiners: see `BoxLabeller`.

    Example:
        labeller=dict(type='TeacherLabeller', threshold=0.7, voting=True)
    """

    def _lowest_score(self) -> float:
        if self.refiners:
            return min(self.threshold, CANDIDATE)
        return min(self.threshold, VOTER) if self.voting else self.threshold

    def _test_settings(self, detector: BaseDetector) -> contextlib.AbstractContextManager:
        """Give the head our threshold and NMS, and no cap on its boxes, since crowded images hold many objects.

        A dense head is changed only for voting, which needs the boxes that its own NMS would remove.
        """
        head = getattr(detector, 'roi_head', getattr(detector, 'bbox_head', None) if self.voting else None)
        if 'nms' not in (getattr(head, 'test_cfg', None) or {}):
            return contextlib.nullcontext()
        assert head is not None
        nms = dict(head.test_cfg['nms'], iou_threshold=1.0 if self.voting else self.nms_iou)
        settings = ConfigDict({**head.test_cfg, 'score_thr': self._lowest_score(), 'nms': nms, 'max_per_img': NO_CAP})
        tau = dict(scores_with_tau=True) if isinstance(head, ConfidenceBranchRoIHead) else {}
        return replaced(head, test_cfg=settings, **tau)

    def predict(self, outputs: DetOutputs) -> InstanceList:
        detector, (images, samples), features = (
            outputs.teacher_network,
            outputs.view('weak'),
            outputs.teacher().features,
        )
        with_masks = needs_masks(detector)
        with without_masks(detector), self._test_settings(detector):
            results = predictions(detector, images, features, [_in_own_frame(sample) for sample in samples])
        instances = []
        for result in results:
            given = result.pred_instances[result.pred_instances.scores > self._lowest_score()]
            found = InstanceData(bboxes=given.bboxes.float(), scores=given.scores.float(), labels=given.labels.long())
            if with_masks:  # some of these heads leave the boxes at zero
                found.masks, found.bboxes = given.masks, found.bboxes if found.bboxes.any() else mask2bbox(given.masks)
            instances.append(found)
        return instances
