"""The outputs of one step of a detector."""

import contextlib
from typing import NamedTuple

import torch
from mmdet.structures import DetDataSample, SampleList
from mmdet.utils import InstanceList
from mmengine.structures import InstanceData
from mmengine.utils import apply_to
from torch import Tensor, nn

from ..engine.attributes import replaced
from ..engine.parts import Losses
from ..engine.step_outputs import StepOutputs, given_features, once
from .boxes import has_area, project_boxes, project_masks
from .networks import fewest_boxes
from .passes import Features, has_batch_statistics, joint_features, passes_can_be_joined, without_masks
from .unlisted import sparing_unlisted


class DetPass(NamedTuple):
    features: Features  # what the detector's `extract_feat` gives


def _masks_come_from_boxes(sample: DetDataSample) -> bool:
    """Whether the preprocessor makes the targets of the mask head, as BoxInst's does: this sample came without any."""
    return 'masks' in sample.get('gt_instances', ())


def as_ground_truth(found: InstanceData, weak: DetDataSample, strong: DetDataSample) -> InstanceData:
    """The objects found on the sample `weak` that can be seen on the sample `strong`, in its coordinates."""
    boxes = project_boxes(found.bboxes, weak, strong)
    visible = has_area(boxes)
    truth = InstanceData(bboxes=boxes[visible], labels=found.labels[visible], scores=found.scores[visible])
    if 'masks' in found and not _masks_come_from_boxes(strong):
        truth.masks = project_masks(found.masks[visible], weak, strong)
        return truth[torch.from_numpy(truth.masks.areas > 0)]
    return truth


def _derive_masks(preprocessor: nn.Module, images: Tensor, samples: SampleList) -> None:
    """Show the preprocessor its own output again, now with boxes."""
    with replaced(preprocessor, _enable_normalize=False, _channel_conversion=False, batch_augments=None):
        made = preprocessor(dict(inputs=list(images), data_samples=samples), True)['data_samples']
    for sample, other in zip(samples, made, strict=True):
        sample.gt_instances = other.gt_instances


def _fill_up(sample: DetDataSample, count: int) -> None:
    """Give a sample with under `count` boxes, or with no list of ignored ones, some ignored boxes of one pixel."""
    own, ignored = sample.gt_instances, sample.get('ignored_instances')
    if count and (ignored is None or len(own) + len(ignored) < count):
        boxes = own.bboxes.new_tensor([[0, 0, 1, 1]] * count)
        sample.ignored_instances = InstanceData(bboxes=boxes, labels=own.labels.new_full((count,), -1))


class DetOutputs(StepOutputs[DetPass, InstanceList]):
    """`StepOutputs` of a detector. Its pseudo-labels are each weak view's `bboxes`, `labels` and `scores`."""

    def _joins_passes(self, images: Tensor) -> bool:
        model = self.model
        if has_batch_statistics(model.student):
            return False
        if model.joins_passes is None:
            model.joins_passes = passes_can_be_joined(model.student, images[:1])
        return model.joins_passes

    @once
    def student(self, view: str) -> DetPass:
        """Streams of one size share the pass, where that has been seen to change nothing."""
        images = self.view(view).images
        group = [name for name in self.trained_streams if self.view(name).images.shape[2:] == images.shape[2:]]
        if view not in group or len(group) == 1 or not self._joins_passes(images):
            return DetPass(self.model.student.extract_feat(images))
        joined = joint_features(self.model.student, [self.view(name).images for name in group])
        self.computed.update({('student', name): DetPass(own) for name, own in zip(group, joined, strict=True)})
        return self.computed['student', view]

    @once
    @torch.no_grad()
    def teacher(self) -> DetPass:
        return DetPass(self.teacher_network.extract_feat(self.view('weak').images))

    @once
    def samples(self, view: str) -> SampleList:
        """A view's data samples with their labels. Those of the target are given the pseudo-labels."""
        images, samples = self.view(view)
        if view in self.labelled:
            return samples
        derives_masks = _masks_come_from_boxes(samples[0])
        samples = [sample.clone() for sample in samples]
        for found, weak, strong in zip(self.pseudo_labels(), self.view('weak').samples, samples, strict=True):
            strong.gt_instances = as_ground_truth(found, weak, strong)
        if derives_masks:
            _derive_masks(self.model.student.data_preprocessor, images, samples)
        return samples

    @once
    def losses(self, view: str) -> Losses:
        return self.compute_losses(view)

    def compute_losses(self, view: str) -> Losses:
        """As `losses`, but computed anew: for a term that has changed how a head computes them.

        A batch without any pseudo-box gives losses of 0. Its pass still runs, as other ranks wait for it in SyncBN.
        """
        student, images = self.model.student, self.view(view).images
        samples = [sample.clone() for sample in self.samples(view)]
        teaches = view in self.labelled or any(len(sample.gt_instances) for sample in samples)
        if fewest_boxes(student) and not teaches:  # such a head fails on a batch without any object
            box = images.new_tensor([[0, 0, *samples[0].img_shape[::-1]]])
            samples[0].gt_instances = InstanceData(bboxes=box, labels=box.new_zeros(1, dtype=torch.long))
        for sample in samples:
            _fill_up(sample, fewest_boxes(student))
        has_masks = all('masks' in sample.gt_instances for sample in samples)
        with (
            given_features(student, images, self.student(view).features),
            contextlib.nullcontext() if has_masks else without_masks(student),
            sparing_unlisted(student, samples),
        ):
            losses = student.loss(images, samples)
        return losses if teaches else apply_to(losses, torch.is_tensor, lambda loss: loss * 0)
