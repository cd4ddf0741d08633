"""The foundation model as a detector's second teacher."""

from typing import Any

import torch
from mmdet.structures.bbox import bbox_overlaps, get_box_tensor
from mmengine.structures import InstanceData
from torch import Tensor

from ..foundation import BoxProbe
from ..foundation.teacher import FoundationTeacher
from .boxes import project_boxes

CONFIDENT = 0.9  # the probe is fitted on few images, and so is overconfident on others
SAME_OBJECT = 0.4  # an overlap; under the usual 0.5, since the probe's edges are coarse


def second_opinion(found: InstanceData, boxes: Tensor, labels: Tensor) -> InstanceData:
    """The mean teacher's candidates, with a score of 1 for each object that the second teacher is confident of.

    Where the mean teacher has a box on such an object, however doubtful, its best one is used for its better edges.
    Otherwise the second teacher's box is added, unless it would need a mask.
    """
    same = (bbox_overlaps(boxes, found.bboxes) > SAME_OBJECT) & (labels[:, None] == found.labels)
    matched = same.any(1)
    if matched.any():
        found.scores = found.scores.index_fill(0, (same * found.scores).argmax(1)[matched], 1.0)
    if 'masks' in found:
        return found
    added = InstanceData(bboxes=boxes, scores=boxes.new_ones(len(boxes)), labels=labels)[~matched]
    return InstanceData.cat([found, added])


class FoundationBoxes(FoundationTeacher):
    probe_type, views_type = BoxProbe, 'DetViews'

    def example(self, model: Any, image: Tensor, sample: Any) -> tuple:
        return image, get_box_tensor(sample.gt_instances.bboxes), sample.gt_instances.labels

    def predict(self, image: Tensor, sample: Any) -> tuple[Tensor, Tensor, Any]:
        boxes, scores, labels = (values.cpu() for values in self.probe(image))
        return boxes[scores > CONFIDENT], labels[scores > CONFIDENT], sample

    @torch.no_grad()
    def forward(self, found: InstanceData, sample: Any) -> InstanceData:
        boxes, labels, whole = self.prediction(sample.img_path)
        return second_opinion(found, project_boxes(boxes.to(found.bboxes), whole, sample), labels.to(found.labels))
