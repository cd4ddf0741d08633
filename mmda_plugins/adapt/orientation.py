"""Whether a detector's images have an up: streets do, and microscope slides or views from the air do not."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmengine.dataset import Compose
from torchvision.ops import box_iou

from ..assess.inference import SCORE_THR, infer
from ..data.walk import kind, nested
from ..engine.weights import stock_weights
from ..inputs.check import Inputs
from .plan.streams import source_images

LOOKED_AT = 36  # source images
FEWEST_BOXES = 5  # of a class, for it to be judged
FOUND_AGAIN = 0.75


def turned_boxes(boxes: torch.Tensor, size: Sequence[int], quarters: int) -> torch.Tensor:
    """Where the boxes lie after `rot90` has turned an image of that height and width."""
    height, width = size
    for _ in range(quarters):
        left, top, right, bottom = boxes.unbind(1)
        boxes, height, width = torch.stack([top, width - right, bottom, width - left], 1), width, height
    return boxes


def _found(network: Any, inputs: torch.Tensor, sample: Any, classes: int) -> Any:
    size = tuple(inputs.shape[1:])
    sample = sample.new(metainfo=dict(img_shape=size, ori_shape=size, scale_factor=(1.0, 1.0)))
    found = infer(network, dict(inputs=inputs, data_samples=sample), 'mmdet', classes).pred_instances.cpu()
    return found[found.scores >= SCORE_THR]


def found_again(network: Any, packed: Sequence[dict], classes: int) -> np.ndarray:
    """(2, K): how many of the surer half of its boxes it finds on the turned images too, and out of how many."""
    counts = np.zeros((2, classes))
    for index, data in enumerate(packed):
        quarters, inputs = index % 3 + 1, data['inputs']
        upright, turned = (
            _found(network, image, data['data_samples'], classes) for image in (inputs, inputs.rot90(quarters, (1, 2)))
        )
        for label in upright.labels.unique().tolist():
            own = upright[upright.labels == label]
            boxes = turned_boxes(own.bboxes[own.scores >= own.scores.median()], inputs.shape[1:], quarters)
            matched = (box_iou(boxes, turned.bboxes[turned.labels == label]) >= 0.5).any(1)
            counts[:, label] += int(matched.sum()), len(boxes)
    return counts


def has_no_up(inputs: Inputs) -> bool:
    """Whether the checkpoint finds each class on turned source images as on upright ones.

    A config that does not even flip its images may have classes that a direction tells apart, and is never turned.
    """
    stock = inputs.stock
    flips = any(kind(step) == 'RandomFlip' for step in nested(stock.dataset_config('source')))
    if not (flips and inputs.checkpoint and inputs.source):
        return False
    pipeline = Compose(stock.inference_pipeline())
    packed = [pipeline(dict(img_path=path, img_id=0)) for path in source_images(inputs, LOOKED_AT)]
    again, boxes = found_again(stock.build_network(stock_weights(inputs.checkpoint)), packed, len(inputs.classes))
    judged = boxes >= FEWEST_BOXES
    return bool(judged.any() and (again >= FOUND_AGAIN * boxes)[judged].all())
