"""Moving pseudo-labels from one view of an image to another."""

from typing import Any

import cv2
import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox_overlaps, bbox_project
from mmdet.structures.mask import BitmapMasks
from mmengine.structures import InstanceData
from torch import Tensor


def homography(origin: Any, destination: Any) -> np.ndarray:
    """The 3×3 map from the pixels of the sample `origin` to those of the sample `destination`."""
    first, second = (np.asarray(sample.get('homography_matrix', np.eye(3)), float) for sample in (origin, destination))
    return second @ np.linalg.inv(first)


def project_boxes(boxes: Tensor, origin: Any, destination: Any) -> Tensor:
    """(N, 4) boxes on `origin`, as float32 boxes on `destination`, cut to its image."""
    matrix = torch.tensor(homography(origin, destination), dtype=torch.float32, device=boxes.device)
    with torch.autocast(boxes.device.type, enabled=False):
        return bbox_project(boxes.float(), matrix, destination.img_shape)


def from_original_image(boxes: Tensor, sample: DetDataSample) -> Tensor:
    """(N, 4) boxes in the pixels of an image's file, as boxes on one of its views."""
    return project_boxes(boxes, {}, sample)


def project_masks(masks: Tensor, origin: Any, destination: Any) -> BitmapMasks:
    """(N, h, w) masks on `origin`, as masks on the padded image of `destination`."""
    height, width = destination.batch_input_shape
    centres = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])  # OpenCV puts a pixel's centre at whole numbers
    matrix = np.linalg.inv(centres) @ homography(origin, destination) @ centres
    moved = [
        cv2.warpPerspective(mask, matrix, (width, height), flags=cv2.INTER_NEAREST)
        for mask in masks.to('cpu', torch.uint8).numpy()
    ]
    return BitmapMasks(moved, height, width)


def voted_boxes(kept: InstanceData, candidates: InstanceData) -> Tensor:
    """Each kept box as the mean, weighted by score, of the candidates of its class with an IoU over 0.5."""
    same = (bbox_overlaps(kept.bboxes, candidates.bboxes) > 0.5) & (kept.labels[:, None] == candidates.labels)
    votes = candidates.scores * same + 1e-9  # a box of no area has no vote, not even its own
    return votes @ candidates.bboxes / votes.sum(1, keepdim=True)


def has_area(boxes: Tensor, least: float = 1.0) -> Tensor:
    """Which boxes are more than `least` pixels wide and high."""
    return (boxes[:, 2:] - boxes[:, :2]).amin(1) > least
