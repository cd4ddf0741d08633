"""Any encoder-decoder, with its momentum network."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import torch
from mmseg.registry import MODELS
from mmseg.utils import ConfigType, OptConfigType
from torch import nn

from ..data.labels import IGNORE
from ..engine.batch import Batch, StreamPreprocessor, View
from ..engine.model import PseudoLabelStats, TeacherStudent
from ..engine.parts import Losses
from ..errors import InputError
from .ignoring import losses_that_read_ignored
from .maps import class_counts, labels_of, likeliest
from .networks import pixel_classes
from .outputs import SegOutputs
from .unlisted import merged_labels

SHARE_MOMENTUM = 0.95  # of the running count of the target's pixels, for the log


class _SegStreamPreprocessor(StreamPreprocessor):
    one_size = False  # pad every stream alike
    _shapes: list = []

    def forward(self, data: dict, training: bool = False) -> dict:
        batches = data.values() if self.one_size and 'inputs' not in data else ()
        self._shapes = [image.shape for batch in batches for image in batch['inputs']]
        return super().forward(data, training)

    def settings(self, batch: dict, labelled: bool) -> dict[str, Any]:
        settings = super().settings(batch, labelled)
        least, divisor = getattr(self.plain, 'size', None), getattr(self.plain, 'size_divisor', None) or 1
        if least or self.one_size:  # mmseg pads up to `size`, and cannot stack unequal images beyond it
            shapes = [least or (1, 1), *self._shapes, *(image.shape for image in batch['inputs'])]
            size = (max(shape[axis] for shape in shapes) for axis in (-2, -1))
            settings.update(size=tuple(math.ceil(side / divisor) * divisor for side in size), size_divisor=None)
        return settings if labelled else dict(settings, seg_pad_val=IGNORE)


@MODELS.register_module()
class MomentumSegmentor(TeacherStudent):
    """TransDA: Smoothing Matters, Momentum Transformer for Domain Adaptive Semantic Segmentation (Chen et al., 2022).

    loss = seg(source) + seg(target, pseudo-labels) + the discriminator's terms. The teacher is the momentum network.

    Args:
        segmentor: any mmseg encoder-decoder's config.
        self_training: the arguments of `SelfTraining`, or None for no loss on pseudo-labels, as in a warm-up.
        discriminator: the arguments of `DynamicWeightDiscriminator`, or None.
        terms: by default a `SupervisedLoss`. The two above are added to them.
        mopl: pseudo-labels come from the momentum network; otherwise from the student.
        mofa: the discriminator's target features come from the momentum network; otherwise from the student.
        teacher_stats: where the momentum network's BatchNorm statistics come from. 'student' averages the student's;
            'target' measures them on target images, as the authors' program does.
        joint_batch: the student sees the streams as one batch. BatchNorm otherwise evens out the gap between the
            domains in training, and not in testing, when it has one set of statistics.
        labeller, predict_with, channels_last, partial_load, class_groups, data_preprocessor: see `TeacherStudent`.

    Example:
        model = dict(_delete_=True, type='MomentumSegmentor', segmentor=_base_.model,
                     self_training=dict(online=False), discriminator=dict(class_level=True))
    """

    preprocessor = _SegStreamPreprocessor
    outputs_type = SegOutputs
    count_classes = staticmethod(pixel_classes)

    def __init__(
        self,
        segmentor: ConfigType,
        self_training: OptConfigType = None,
        discriminator: OptConfigType = None,
        terms: Sequence[ConfigType] = (dict(type='SupervisedLoss'),),
        mopl: bool = True,
        mofa: bool = True,
        teacher_stats: str = 'student',
        joint_batch: bool = False,
        pretrained: None = None,  # mmseg's `init_model` passes this and the next
        train_cfg: None = None,
        **options: Any,
    ) -> None:
        if teacher_stats not in ('student', 'target'):
            raise InputError(f"teacher_stats is 'student' or 'target', not {teacher_stats!r}.")
        papers = dict(SelfTraining=self_training, DynamicWeightDiscriminator=discriminator)
        terms = [*terms, *({'type': kind, **config} for kind, config in papers.items() if config is not None)]
        super().__init__(segmentor, terms, **options)
        self.mopl, self.mofa, self.own_teacher_stats = mopl, mofa, teacher_stats == 'target'
        self.joint_batch = self.data_preprocessor.one_size = joint_batch
        self.register_buffer('target_counts', torch.zeros(self.num_classes))

    @functools.cached_property
    def losses_that_read_ignored(self) -> list[nn.Module]:
        return losses_that_read_ignored(self.student)

    def train(self, mode: bool = True) -> 'MomentumSegmentor':
        super().train(mode)
        if mode and self.own_teacher_stats:  # those layers only that the student does not freeze
            for own, other in zip(self.teacher.modules(), self.student.modules(), strict=True):
                if isinstance(own, nn.modules.batchnorm._BatchNorm):
                    own.training = other.training
        return self

    def loss(self, batches: dict[str, Batch]) -> Losses:
        """The target's samples carry the `class_groups`, since the losses read them there."""
        if not self.class_groups:
            return super().loss(batches)
        for batch in (batches[name] for name in ('target', 'target_labelled') if name in batches):
            for sample in itertools.chain(batch.samples, *(view.samples for view in (batch.extra or {}).values())):
                sample.set_metainfo(dict(class_groups=self.class_groups))
                sample.gt_sem_seg.data = merged_labels(sample.gt_sem_seg.data, self.class_groups)
        return super().loss(batches)

    def count_labels(self, outputs: SegOutputs) -> Losses:
        """The log gets each class's share of the target's recent labels, and of the source's."""
        if 'source' in outputs.labelled:
            self.source_counts += class_counts(outputs.labels('source')[:, ::4, ::4], self.num_classes)
        if not outputs.target_weight:
            return {}
        if self.own_teacher_stats:  # which its pass measures
            outputs.teacher()
        if outputs.has_pseudo_labels:
            counts = class_counts(outputs.pseudo_labels().cells, self.num_classes)
            self.pseudo_counts += counts
        else:
            predicted = likeliest(outputs.teacher().logits, labels_of(outputs.view('weak').samples))
            counts = class_counts(predicted, self.num_classes)
        self.target_counts.mul_(SHARE_MOMENTUM).add_(counts)
        target, source = (counts / counts.sum().clamp(min=1) for counts in (self.target_counts, self.source_counts))
        shares = {}
        for name, on_target, in_source in zip(self.class_names, target, source, strict=True):
            name = name.replace('loss', 'Loss')  # mmengine sums every key that contains 'loss', as 'blossom' does
            shares.update({f'share.{name}': on_target, f'share.{name}.source': in_source})
        return shares

    def pseudo_label_stats(self, weak: View) -> PseudoLabelStats:
        probabilities = []
        for network in (self.teacher, self.student):
            outputs = self.outputs_on(weak, network)
            made = self.labeller(outputs).probabilities  # of which stored labels have none
            probabilities.append(outputs.teacher().logits.softmax(1) if made is None else made)
        teacher, student = (likeliest(scores, labels_of(weak.samples)) for scores in probabilities)
        known = teacher != IGNORE
        return PseudoLabelStats(
            class_counts(teacher, self.num_classes),
            (probabilities[0] * known[:, None]).sum((0, 2, 3)),
            torch.stack([(known & (teacher == student)).sum(), known.sum()]),
        )
