"""Calling a detector's own `loss` and `predict` on features that several callers share."""

import contextlib

import torch
from mmdet.models.detectors import BaseDetector
from mmdet.structures import SampleList
from torch import Tensor, nn

from ..data.seeding import seeded
from ..engine.attributes import replaced
from ..engine.step_outputs import given_features
from .networks import predicts_singly

Features = tuple[Tensor, ...]


def without_masks(detector: BaseDetector) -> contextlib.AbstractContextManager:
    """Leave a RoI head's mask branch out."""
    with_masks = getattr(getattr(detector, 'roi_head', None), 'with_mask', False)
    return replaced(detector.roi_head, mask_head=None) if with_masks else contextlib.nullcontext()


def predictions(detector: BaseDetector, images: Tensor, features: Features, samples: SampleList) -> SampleList:
    """The detector's own `predict`, from its `features` of the images."""
    if len(images) > 1 and predicts_singly(detector):
        singles = zip(images.split(1), zip(*(level.split(1) for level in features), strict=True), samples, strict=True)
        return [predictions(detector, image, levels, [sample])[0] for image, levels, sample in singles]
    with given_features(detector, images, features):
        return detector.predict(images, samples, rescale=True)


def joint_features(detector: BaseDetector, batches: list[Tensor]) -> list[Features]:
    """Each batch's features, from one pass over them all."""
    levels, sizes = detector.extract_feat(torch.cat(batches)), [len(images) for images in batches]
    return list(zip(*(level.split(sizes) for level in levels), strict=True))


def has_batch_statistics(detector: BaseDetector) -> bool:
    """Whether its backbone or neck has a BatchNorm layer that is being trained."""
    parts = [detector.backbone, detector.neck] if detector.with_neck else [detector.backbone]
    return any(
        isinstance(module, nn.modules.batchnorm._BatchNorm) and module.training
        for part in parts
        for module in part.modules()
    )


@torch.no_grad()
def passes_can_be_joined(detector: BaseDetector, image: Tensor) -> bool:
    """Whether an image's features are the same beside another image as alone."""
    with seeded('trial'):
        alone = detector.extract_feat(image)
        if not all(torch.is_tensor(level) and len(level) == 1 for level in alone):
            return False
        joined = joint_features(detector, [image, image.flip(3)])[0]
    return all((one - other).norm() <= 0.02 * one.norm() for one, other in zip(alone, joined, strict=True))
