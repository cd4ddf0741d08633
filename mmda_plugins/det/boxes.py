"""Carrying boxes from one view of an image to another."""

from typing import Any

import numpy as np
import torch
from mmdet.structures.bbox import bbox_project
from torch import Tensor


def carry(boxes: Tensor, origin: Any, destination: Any) -> Tensor:
    """(N, 4) boxes on the sample `origin`, as boxes on the sample `destination`, cut to its image."""
    first, second = (np.asarray(sample.get('homography_matrix', np.eye(3)), float) for sample in (origin, destination))
    return bbox_project(
        boxes.float(),
        torch.tensor(second @ np.linalg.inv(first), dtype=torch.float32, device=boxes.device),
        destination.img_shape,
    )


def has_area(boxes: Tensor, least: float = 1.0) -> Tensor:
    """Which boxes are more than `least` pixels wide and high."""
    return (boxes[:, 2:] - boxes[:, :2]).amin(1) > least
