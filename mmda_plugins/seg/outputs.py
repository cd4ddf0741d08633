"""The outputs of one step of a segmentor."""

import torch
import torch.nn.functional as F
from mmengine.structures import PixelData
from mmseg.utils import SampleList
from torch import Tensor

from ..data.labels import IGNORE
from ..engine.parts import Losses
from ..engine.step_outputs import StepOutputs, given_features, once
from .ignoring import ignoring, without_image_losses
from .maps import PixelLabels, labels_of
from .networks import auxiliary_heads, classifies_masks, has_plain_loss, last_head, scores_each_pixel
from .passes import SegPass, forward_pass, predict_pass, predicted_logits, split_pass
from .unlisted import merged_labels, merged_logits, sparing_unlisted


class SegOutputs(StepOutputs[SegPass, PixelLabels]):
    """`StepOutputs` of a segmentor. A pass has `logits`, `features` and the backbone's `stages`."""

    @once
    def student(self, view: str) -> SegPass:
        """Under `joint_batch`, the streams go through the student as one batch."""
        student, streams = self.model.student, self.trained_streams
        if not self.model.joint_batch or view not in streams or len(streams) == 1:
            return forward_pass(student, self.view(view).images)
        batches = [self.view(name).images for name in streams]
        heads = tuple(filter(has_plain_loss, auxiliary_heads(student).values()))
        parts = split_pass(forward_pass(student, torch.cat(batches), heads), batches)
        self.computed.update({('student', name): part for name, part in zip(streams, parts, strict=True)})
        return self.computed['student', view]

    @once
    def teacher(self) -> SegPass:
        return predict_pass(self.teacher_network, self.view('weak').images)

    @once
    def pseudo_labels(self) -> PixelLabels:
        model = self.model
        return model.labeller(self if model.mopl else SegOutputs(model, self.batches, teacher=model.student))

    @once
    def labels(self, view: str) -> Tensor:
        """(N, H, W): a labelled stream's maps, or else the pseudo-labels. Whatever is to be ignored is 255."""
        if view not in self.labelled:
            return self.pseudo_labels().labels
        labels = labels_of(self.view(view).samples)
        ignore_index = getattr(last_head(self.model.student), 'ignore_index', IGNORE)
        return labels if ignore_index == IGNORE else labels.masked_fill(labels == ignore_index, IGNORE)

    @once
    def losses(self, view: str) -> Losses:
        done, samples = self.student(view), self.view(view).samples
        if view not in self.labelled:
            return self.losses_on(done, samples, self.labels(view))
        with sparing_unlisted(self.model.student, samples):
            return done.losses(samples)

    def losses_on(self, done: SegPass, samples: SampleList, labels: Tensor) -> Losses:
        """The student's own losses on maps in which any pixel may be ignored, wherever they can leave those out."""
        student, labels = self.model.student, merged_labels(labels, samples[0].get('class_groups', ()))
        if classifies_masks(student):  # its own loss would teach an ignored pixel as part of no mask
            with given_features(student, done.images, done.features):
                logits = merged_logits(predicted_logits(student, done.images), samples)
            return {'decode.loss_ce': F.cross_entropy(logits, labels, ignore_index=IGNORE, reduction='none').mean()}
        samples = [sample.clone() for sample in samples]
        for sample, label_map in zip(samples, labels[:, None], strict=True):
            sample.gt_sem_seg = PixelData(data=label_map)
            sample.gt_edge_map = PixelData(data=label_map.new_tensor(IGNORE).expand_as(label_map))  # for PIDNet
        with (
            ignoring(self.model.losses_that_read_ignored),
            without_image_losses(last_head(student), samples),
            sparing_unlisted(student, samples),
        ):
            losses = done.losses(samples)
        # An auxiliary head with targets of its own, such as edges, would find them at the rim of what is ignored.
        others = [name for name, head in auxiliary_heads(student).items() if not scores_each_pixel(head)]
        return {key: value for key, value in losses.items() if key.split('.')[0] not in others}
