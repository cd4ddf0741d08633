"""Calling a stock detector's own `loss` and `predict` on features that several callers share."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ..data.seeding import seeded
from ..engine.attributes import replaced
from ..engine.batch import Batch
from ..engine.terms import Step
from .anatomy import fewest_boxes, predicts_singly

Features = tuple[Tensor, ...]


@contextlib.contextmanager
def given_features(detector: Any, images: Tensor, features: Features | None) -> Iterator[None]:
    """Have the detector take `features` for those of `images`, rather than compute them again."""
    extract = detector.extract_feat

    def extract_feat(inputs: Tensor, *args: Any, **kwargs: Any) -> Any:
        known = features is not None and inputs is images and not args and not kwargs
        return features if known else extract(inputs, *args, **kwargs)

    with replaced(detector, extract_feat=extract_feat):
        yield


def without_masks(detector: Any) -> contextlib.AbstractContextManager:
    """Leave a RoI head's mask branch out."""
    with_masks = getattr(getattr(detector, 'roi_head', None), 'with_mask', False)
    return replaced(detector.roi_head, mask_head=None) if with_masks else contextlib.nullcontext()


def predictions(detector: Any, images: Tensor, features: Features, samples: list) -> list:
    """The detector's own `predict`, from its `features` of the images."""
    if len(images) > 1 and predicts_singly(detector):
        singles = zip(images.split(1), zip(*(level.split(1) for level in features), strict=True), samples, strict=True)
        return [predictions(detector, image, levels, [sample])[0] for image, levels, sample in singles]
    with given_features(detector, images, features):
        return detector.predict(images, samples, rescale=True)


def joint_features(detector: Any, batches: list[Tensor]) -> list[Features]:
    """Each batch's features, from one pass over them all."""
    levels, sizes = detector.extract_feat(torch.cat(batches)), [len(images) for images in batches]
    return list(zip(*(level.split(sizes) for level in levels), strict=True))


def _has_batch_statistics(detector: Any) -> bool:
    parts = [detector.backbone, detector.neck] if detector.with_neck else [detector.backbone]
    return any(
        isinstance(module, nn.modules.batchnorm._BatchNorm) and module.training
        for part in parts
        for module in part.modules()
    )


@torch.no_grad()
def passes_can_be_joined(detector: Any, image: Tensor) -> bool:
    """Whether an image's features are the same beside another image as alone."""
    with seeded('trial'):
        alone = detector.extract_feat(image)
        if not all(torch.is_tensor(level) and len(level) == 1 for level in alone):
            return False
        joined = joint_features(detector, [image, image.flip(3)])[0]
    return all((one - other).norm() <= 0.02 * one.norm() for one, other in zip(alone, joined, strict=True))


def _fill_up(sample: Any, count: int) -> None:
    """Give a sample with under `count` boxes, or with no list of ignored ones, some ignored boxes of one pixel."""
    own, ignored = sample.gt_instances, sample.get('ignored_instances')
    if count and (ignored is None or len(own) + len(ignored) < count):
        boxes = own.bboxes.new_tensor([[0, 0, 1, 1]] * count)
        sample.ignored_instances = InstanceData(bboxes=boxes, labels=own.labels.new_full((count,), -1))


class DetStep(Step):
    """Streams of one size share the student's backbone pass, where that has been seen to change nothing."""

    def __init__(self, model: Any, batches: Mapping[str, Batch]) -> None:
        super().__init__(model, batches)
        self.features: dict[str, Features] = {}
        groups: dict[object, list[str]] = {}
        for stream in self.labelled + ['target'] * bool(self.target_weight):
            groups.setdefault(batches[stream].images.shape[2:], []).append(stream)
        self._groups = {stream: group for group in groups.values() for stream in group}

    def _joins(self, images: Tensor) -> bool:
        model = self.model
        if _has_batch_statistics(model.student):
            return False
        if model.joins_passes is None:
            model.joins_passes = passes_can_be_joined(model.student, images[:1])
        return model.joins_passes

    def stock_losses(self, stream: str) -> dict:
        """The student's own `loss` on a stream's samples. Objects without masks leave a RoI head's mask branch out."""
        student, (images, samples, _), group = self.model.student, self.batches[stream], self._groups[stream]
        if group[1:] and stream not in self.features and self._joins(images):
            joined = joint_features(student, [self.batches[name].images for name in group])
            self.features.update(zip(group, joined, strict=True))
        for sample in samples:
            _fill_up(sample, fewest_boxes(student))
        masked = all('masks' in sample.gt_instances for sample in samples)
        with (
            given_features(student, images, self.features.get(stream)),
            contextlib.nullcontext() if masked else without_masks(student),
        ):
            return student.loss(images, samples)
