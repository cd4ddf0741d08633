"""Any encoder-decoder, with its momentum network."""

from collections.abc import Iterable
from typing import Any

import torch
from mmseg.models.segmentors import EncoderDecoder
from mmseg.registry import MODELS
from torch import Tensor, nn

from ..data.streams import LABELLED
from ..engine.model import StreamPreprocessor, Survey, TeacherStudent, named
from ..errors import InputError
from .discriminator import Domain
from .passes import IGNORE, Pass, class_counts, known_at, labels_of, resized, run

SHARE_MOMENTUM = 0.95  # of the running count of predicted target pixels


def pixel_classes(network: Any) -> int:
    """How many classes the segmentor has. Raises the reason if it cannot be adapted."""
    name = type(network).__name__
    if not isinstance(network, EncoderDecoder) or type(network).loss is not EncoderDecoder.loss:
        raise InputError(f'{name} cannot be adapted: it is not an encoder-decoder that predicts a class per pixel.')
    heads = [module for module in network.modules() if hasattr(module, 'loss_decode')]
    if network.num_classes > IGNORE or any(head.ignore_index != IGNORE for head in heads):
        raise InputError(
            f'{name} cannot be adapted: pseudo-labels need ignore_index={IGNORE} and at most {IGNORE} classes.'
        )
    if any(type(head).__name__ == 'PIDHead' for head in heads):
        raise InputError('PIDHead cannot be adapted: its loss needs an edge map for every image.')
    return max(network.num_classes, 2)


class _SegStreamPreprocessor(StreamPreprocessor):
    def settings(self, stream: str, batch: dict) -> dict[str, Any]:
        settings = super().settings(stream, batch)
        if getattr(self.stock, 'size', None):  # stock pads up to `size`, and cannot stack unequal images beyond it
            shapes = [self.stock.size, *(image.shape for image in batch['inputs'])]
            settings['size'] = max(shape[-2] for shape in shapes), max(shape[-1] for shape in shapes)
        return settings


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
        dice: the weight of a Dice loss on labelled images, which brings small classes in early. A head with a loss
            of its own making gets none.
        predict_with, channels_last, partial_load, bfloat16, data_preprocessor: see `TeacherStudent`.
    """

    preprocessor = _SegStreamPreprocessor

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
        pretrained: None = None,  # mmseg's `init_model` passes this and the next
        train_cfg: None = None,
    ) -> None:
        if teacher_stats not in ('student', 'target'):
            raise InputError(f"teacher_stats is 'student' or 'target', not {teacher_stats!r}.")
        super().__init__(segmentor, predict_with, channels_last, partial_load, bfloat16, data_preprocessor)
        self.num_classes = pixel_classes(self.student)
        self.mopl, self.mofa, self.own_teacher_stats = mopl, mofa, teacher_stats == 'target'
        self.dice = dice
        self.self_training = self._part('SelfTraining', self_training)
        self.discriminator = self._part('DynamicWeightDiscriminator', discriminator)
        if self.discriminator:
            self.discriminator.to(memory_format=self.memory_format)
        self.count_classes(self.num_classes)
        self.register_buffer('target_counts', torch.zeros_like(self.source_counts))

    def _part(self, kind: str, config: dict | None) -> Any:
        return None if config is None else MODELS.build({'type': kind, 'num_classes': self.num_classes, **config})

    def meet(self, streams: Any) -> None:
        super().meet(streams)
        if self.self_training:
            self.self_training.learn_layout(streams.streams['source'])

    def side_networks(self) -> Iterable[nn.Module]:
        return [self.discriminator] if self.discriminator else []

    def train(self, mode: bool = True) -> 'MomentumSegmentor':
        super().train(mode)
        if mode and self.own_teacher_stats:  # those layers only that the student does not freeze
            for own, other in zip(self.teacher.modules(), self.student.modules(), strict=True):
                if isinstance(own, nn.modules.batchnorm._BatchNorm):
                    own.training = other.training
        return self

    def loss(self, inputs: dict[str, Tensor], samples: dict[str, list]) -> dict[str, Tensor]:
        passes = {
            stream: run(self.student, inputs[stream], samples[stream], with_losses=True, dice=self.dice)
            for stream in LABELLED
            if stream in inputs
        }
        losses = {name: value for stream, done in passes.items() for name, value in named(stream, done.losses).items()}
        truth = labels_of(samples['source'])
        self.source_counts += class_counts(truth[:, ::4, ::4], self.num_classes)
        if 'target' not in inputs or self.in_burn_in or not self.trust:
            if self.discriminator:  # DDP waits for a gradient for every weight
                losses['loss_discriminator'] = sum(weight.sum() for weight in self.discriminator.parameters()) * 0
            return losses
        return {**losses, **self._target_terms(inputs, samples['target'], passes['source'], truth)}

    def _target_terms(self, inputs: dict[str, Tensor], samples: list, source: Pass, truth: Tensor) -> dict[str, Tensor]:
        carried, terms = labels_of(samples), {}
        readings: dict[bool, Pass] = {}

        def reading(by_teacher: bool) -> Pass:
            """A network's pass over the weak view, made at most once."""
            if by_teacher not in readings:
                with torch.no_grad():
                    readings[by_teacher] = run(self.teacher if by_teacher else self.student, inputs['teacher'], [])
            return readings[by_teacher]

        if self.own_teacher_stats:
            reading(by_teacher=True)
        if training := self.self_training:
            logits = reading(self.mopl).logits if training.online else None
            learned = training.teach(self.student, inputs['target'], samples, logits, inputs['source'], truth)
            terms.update(named('target', learned.losses, training.loss_weight * self.trust))
            if not training.class_mix:
                readings.setdefault(False, learned)
        if self.discriminator:
            target = self._domain(reading(self.mofa), carried)
            terms.update(self.discriminator.loss(self._domain(source, truth), target))
        made = reading(by_teacher=True in readings or not readings)  # a pass that exists already, if there is one
        return {**terms, **self._shares(self._predicted(made, carried))}

    def _domain(self, done: Pass, labels: Tensor) -> Domain:
        features = done.stages[self.discriminator.in_index]
        return Domain(features, resized(done.logits.detach(), features.shape[2:]), known_at(labels, features.shape[2:]))

    def _predicted(self, done: Pass, carried: Tensor) -> Tensor:
        return done.logits.max(1).indices.masked_fill(~known_at(carried, done.logits.shape[2:]), IGNORE)

    def _shares(self, predicted: Tensor) -> dict[str, Tensor]:
        """For the log: each class's share of the recent predictions on the target, and of the source's labels."""
        self.target_counts.mul_(SHARE_MOMENTUM).add_(class_counts(predicted, self.num_classes))
        target, source = (counts / counts.sum().clamp(min=1) for counts in (self.target_counts, self.source_counts))
        shares = {}
        for name, on_target, in_source in zip(self.class_names, target, source, strict=True):
            shares.update({f'share.{name}': on_target, f'share.{name}.source': in_source})
        return shares

    def parse_losses(self, losses: dict[str, Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        # mmengine sums every key that contains 'loss', and a class may be called 'blossom'.
        shares = {name.replace('loss', 'Loss'): value for name, value in losses.items() if name.startswith('share.')}
        total, logged = super().parse_losses(
            {name: value for name, value in losses.items() if not name.startswith('share.')}
        )
        return total, {**logged, **shares}

    def survey(self, inputs: dict[str, Tensor], samples: dict[str, list]) -> Survey:
        carried = labels_of(samples['teacher'])
        passes = [run(network, inputs['teacher'], []) for network in (self.teacher, self.student)]
        teacher, student = (self._predicted(done, carried) for done in passes)
        known = teacher != IGNORE
        return Survey(
            class_counts(teacher, self.num_classes),
            (passes[0].logits.softmax(1) * known[:, None]).sum((0, 2, 3)),
            torch.stack([(known & (teacher == student)).sum(), known.sum()]),
        )
