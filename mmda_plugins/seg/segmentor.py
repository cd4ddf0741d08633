"""Any encoder-decoder, with its momentum network."""

import math
from typing import Any

import torch
from mmseg.registry import MODELS
from torch import nn

from ..data.labels import IGNORE
from ..engine.batch import StreamPreprocessor, View
from ..engine.memory_format import set_memory_format
from ..engine.model import Survey, TeacherStudent
from ..errors import InputError
from .anatomy import pixel_classes
from .foundation import FoundationPixels
from .labeller import PixelLabeller
from .maps import class_counts, labels_of, likeliest
from .passes import Pass, SegStep, predict_pass
from .terms.shares import ClassShares
from .terms.supervised import SupervisedPixels


class _SegStreamPreprocessor(StreamPreprocessor):
    one_size = False  # pad every stream alike
    _shapes: list = []

    def forward(self, data: dict, training: bool = False) -> dict:
        batches = data.values() if self.one_size and 'inputs' not in data else ()
        self._shapes = [image.shape for batch in batches for image in batch['inputs']]
        return super().forward(data, training)

    def settings(self, batch: dict, labelled: bool) -> dict[str, Any]:
        settings = super().settings(batch, labelled)
        least, divisor = getattr(self.stock, 'size', None), getattr(self.stock, 'size_divisor', None) or 1
        if least or self.one_size:  # stock pads up to `size`, and cannot stack unequal images beyond it
            shapes = [least or (1, 1), *self._shapes, *(image.shape for image in batch['inputs'])]
            size = (max(shape[axis] for shape in shapes) for axis in (-2, -1))
            settings.update(size=tuple(math.ceil(side / divisor) * divisor for side in size), size_divisor=None)
        return settings if labelled else dict(settings, seg_pad_val=IGNORE)


@MODELS.register_module()
class MomentumSegmentor(TeacherStudent):
    """loss = seg(source) + seg(target, pseudo-labels) + the discriminator's terms. The teacher is the momentum network.

    Args:
        segmentor: any stock encoder-decoder's config.
        self_training: the arguments of `SelfTraining`, or None for no loss on pseudo-labels, as in a warm-up.
        discriminator: the arguments of `DynamicWeightDiscriminator`, or None.
        mopl: pseudo-labels come from the momentum network; otherwise from the student.
        mofa: the discriminator's target features come from the momentum network; otherwise from the student.
        teacher_stats: where the momentum network's BatchNorm statistics come from. 'student' averages the student's;
            'target' measures them on target images, as the authors' program does.
        dice: the weight of a Dice loss on labelled images, which brings small classes in early. A decode head that
            overrides mmseg's loss or prediction gets none.
        foundation: the arguments of a `FoundationTeacher`, or None for no second teacher.
        joint_batch: the student sees the streams as one batch. BatchNorm otherwise evens out the gap between the
            domains in training, and not in testing, when it has one set of statistics. Class mix leaves the target out.
        predict_with, channels_last, partial_load, bfloat16, data_preprocessor: see `TeacherStudent`.
    """

    preprocessor = _SegStreamPreprocessor
    step_type = SegStep
    count_classes = staticmethod(pixel_classes)

    def __init__(
        self,
        segmentor: dict,
        self_training: dict | None = None,
        discriminator: dict | None = None,
        mopl: bool = True,
        mofa: bool = True,
        teacher_stats: str = 'student',
        dice: float = 0.0,
        predict_with: str = 'teacher',
        channels_last: bool = True,
        partial_load: bool = False,
        bfloat16: bool = False,
        data_preprocessor: dict | None = None,
        foundation: dict | None = None,
        joint_batch: bool = False,
        pretrained: None = None,  # mmseg's `init_model` passes this and the next
        train_cfg: None = None,
    ) -> None:
        if teacher_stats not in ('student', 'target'):
            raise InputError(f"teacher_stats is 'student' or 'target', not {teacher_stats!r}.")
        super().__init__(segmentor, predict_with, channels_last, partial_load, bfloat16, data_preprocessor)
        self.mopl, self.mofa, self.own_teacher_stats = mopl, mofa, teacher_stats == 'target'
        self.joint_batch = self.data_preprocessor.one_size = joint_batch
        self.supervised = SupervisedPixels(dice)
        self.self_training = self._part('SelfTraining', self_training)
        self.discriminator = self._part('DynamicWeightDiscriminator', discriminator)
        self.shares = ClassShares()
        self.labeller = self.self_training.labeller if self.self_training else PixelLabeller()
        self.foundation = None if foundation is None else FoundationPixels(self.num_classes, **foundation)
        self.labeller.refiners[:0] = [self.foundation] if self.foundation else []
        if self.discriminator:
            set_memory_format(self.discriminator, self.memory_format)
        self.register_buffer('target_counts', torch.zeros_like(self.source_counts))

    def _part(self, kind: str, config: dict | None) -> Any:
        return None if config is None else MODELS.build({'type': kind, 'num_classes': self.num_classes, **config})

    def train(self, mode: bool = True) -> 'MomentumSegmentor':
        super().train(mode)
        if mode and self.own_teacher_stats:  # those layers only that the student does not freeze
            for own, other in zip(self.teacher.modules(), self.student.modules(), strict=True):
                if isinstance(own, nn.modules.batchnorm._BatchNorm):
                    own.training = other.training
        return self

    def survey(self, weak: View) -> Survey:
        passes = (predict_pass(network, weak.images) for network in (self.teacher, self.student))
        probabilities = [self.labeller.probabilities(done.logits, weak) for done in passes]
        teacher, student = (likeliest(scores, labels_of(weak.samples)) for scores in probabilities)
        known = teacher != IGNORE
        return Survey(
            class_counts(teacher, self.num_classes),
            (probabilities[0] * known[:, None]).sum((0, 2, 3)),
            torch.stack([(known & (teacher == student)).sum(), known.sum()]),
        )

    def teacher_pass(self, weak: View) -> Pass:
        return predict_pass(self.teacher, weak.images)

    def second_opinion(self, views: list[View]) -> float | None:
        return self.foundation.agreement(self, views) if self.foundation else None
