"""The base of every adaptation model: a stock network, twice, and a list of loss terms."""

import contextlib
import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from mmengine.config import ConfigDict
from mmengine.logging import print_log
from mmengine.model import BaseModel, is_model_wrapper
from mmengine.registry import MODELS
from mmengine.runner.checkpoint import load_state_dict
from torch import Tensor, nn

from ..data.streams import DomainStreams
from ..errors import InputError
from .batch import Batch, StreamPreprocessor, View
from .memory_format import set_memory_format, takes_channels_last
from .precision import MixedPrecision
from .target_weight import TargetWeight
from .terms import LossTerm, Part, Step
from .weights import ADDED, check_fit

ROLES = ('teacher', 'student')


class Survey(NamedTuple):
    """What the two networks make of some target images, with no labels."""

    counts: Tensor  # (K,) the pseudo-boxes or pixels by class
    evidence: Tensor  # (K,) the sum of their scores by class, doubtful boxes and pixels included
    agreement: Tensor  # (2,) how many of the pseudo-labels the student shares, and out of how many


def unwrapped(runner: Any) -> Any:
    """The runner's model, without DDP around it."""
    return runner.model.module if is_model_wrapper(runner.model) else runner.model


class TeacherStudent(BaseModel):
    """A student that learns from the loss terms, and a teacher that the `MeanTeacher` hook averages from it.

    A checkpoint holds them as `student.*` and `teacher.*`. A stock checkpoint loads into both. An attribute that the
    model lacks is the student's, so a hook that was written for the stock model still finds its `backbone`.

    Args:
        network: the stock model's config.
        predict_with: which network is tested and exported, 'teacher' or 'student'.
        channels_last: keep convolution weights and images in the layout that is faster on most hardware,
            unless the network has layers that are known not to take it.
        partial_load: accept a checkpoint whose head does not fit, as when fine-tuning from other classes.
        bfloat16: train under bfloat16 autocast on any device. `AdaptationLoop(amp=True)` suits the type to the device.
        data_preprocessor: a config's top-level one, which the runner passes; used if the network names none.
    """

    preprocessor = StreamPreprocessor
    step_type = Step
    own_teacher_stats = False  # whether the teacher keeps BatchNorm statistics of its own once the burn-in is over

    def __init__(
        self,
        network: dict,
        predict_with: str = 'teacher',
        channels_last: bool = True,
        partial_load: bool = False,
        bfloat16: bool = False,
        data_preprocessor: dict | None = None,
    ) -> None:
        if predict_with not in ROLES:
            raise InputError(f'predict_with is one of {ROLES}, not {predict_with!r}.')
        if data_preprocessor and 'data_preprocessor' not in network:
            network = ConfigDict(network, data_preprocessor=data_preprocessor)
        student, teacher = (MODELS.build(copy.deepcopy(network)) for _ in ROLES)
        layout = torch.channels_last if channels_last and takes_channels_last(student) else torch.contiguous_format
        super().__init__(data_preprocessor=self.preprocessor(student.data_preprocessor, layout))
        self.student, self.teacher = student, teacher
        teacher.requires_grad_(False).eval()
        self.predict_with, self.partial_load, self.bfloat16 = predict_with, partial_load, bfloat16
        self.memory_format = layout
        set_memory_format(self, layout)
        self.target_weight, self.precision = TargetWeight(), MixedPrecision()
        self.checkpoint_name: str | None = None  # for messages
        self.num_classes = self.count_classes(student)
        self.class_names = [f'class {label}' for label in range(self.num_classes)]
        for name in ('source_counts', 'pseudo_counts'):  # the labels, and pseudo-labels, that have been trained on
            self.register_buffer(name, torch.zeros(self.num_classes, dtype=torch.float64))

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith('_') or 'student' not in self._modules:
                raise
            return getattr(self.student, name)

    @staticmethod
    def count_classes(network: Any, /) -> int:
        """How many classes the stock network has. Raises the reason if it cannot be adapted."""
        raise NotImplementedError

    def survey(self, weak: View) -> Survey:
        raise NotImplementedError

    def teacher_pass(self, weak: View) -> Any:
        """Run the teacher on a view, as it runs for pseudo-labels."""
        raise NotImplementedError

    def second_opinion(self, views: list[View]) -> float | None:
        """From 0 to 1, how far the teacher agrees with a second teacher that can judge it. None without one."""
        return None

    def terms(self) -> list[LossTerm]:
        return [child for child in self.children() if isinstance(child, LossTerm)]

    def prepare(self, streams: DomainStreams) -> None:
        """Take the class names from the checked data, and let each part learn what it needs of it."""
        classes = streams.metainfo.get('classes') or ()
        if len(classes) > self.num_classes:
            raise InputError(f'The source has {len(classes)} classes, and the model {self.num_classes}.')
        self.class_names[: len(classes)] = map(str, classes)
        for part in self.modules():
            if isinstance(part, Part):
                part.prepare(self, streams)

    def loss(self, batches: dict[str, Batch]) -> dict[str, Tensor]:
        step = self.step_type(self, batches)
        losses = {name: value for term in self.terms() for name, value in term(step).items()}
        return losses or dict(loss=self.source_counts.new_zeros(()))  # no labels, and pseudo-labels count nothing

    def forward(self, inputs: Any, data_samples: Any = None, mode: str = 'tensor') -> Any:
        if mode != 'loss':
            return getattr(self, self.predict_with)(inputs, data_samples, mode=mode)
        device = self.source_counts.device.type
        forced = torch.autocast(device, torch.bfloat16) if self.bfloat16 else contextlib.nullcontext()
        with forced, self.precision.confined(self, device):
            return self.loss(inputs)

    def train_step(self, data: dict, optim_wrapper: Any) -> dict[str, Tensor]:
        """As mmengine's, but the images are let go before the backward pass, and a non-finite loss leaves no trace."""
        buffers = [buffer for buffer in self.buffers() if buffer.is_floating_point()]
        before = torch._foreach_mul(buffers, 1)
        with optim_wrapper.optim_context(self):
            losses = self._run_forward(self.data_preprocessor(data, True), mode='loss')
        total, logged = self.parse_losses(losses)
        optim_wrapper.update_params(total)
        if not getattr(optim_wrapper, 'loss_was_finite', True):  # an overflow has reached BatchNorm's statistics
            for buffer, value in zip(buffers, before, strict=True):
                buffer.copy_(value)
        return logged

    def init_weights(self) -> None:
        self.student.init_weights()
        self.teacher.load_state_dict(self.student.state_dict())

    def train(self, mode: bool = True) -> 'TeacherStudent':
        self.training = mode
        for name, child in self.named_children():
            child.train(mode and name != 'teacher')
        return self

    def _apply(self, function: Callable, *args: Any, **kwargs: Any) -> Any:
        # A distilling detector keeps its own teacher out of its children, and moves it only in its own `to` and `cuda`.
        for hidden in vars(self.student).values():
            if isinstance(hidden, nn.Module):
                hidden._apply(function)
        return super()._apply(function, *args, **kwargs)

    def _load_from_state_dict(self, state_dict: dict, prefix: str, *args: Any, **kwargs: Any) -> None:
        ours = any(key.startswith(f'{prefix}student.') for key in state_dict)
        start = f'{prefix}student.' if ours else prefix
        weights = {key[len(start) :]: value for key, value in state_dict.items() if key.startswith(start)}
        check_fit(
            self.student,
            weights,
            f'{self.checkpoint_name or "The checkpoint"} does not fit the model',
            self.partial_load,
            'To fine-tune from a model with other classes, set model.partial_load=True.',
        )
        if not ours:  # the stock network converts any older names; what a stock checkpoint cannot hold stays as it is
            added = {key: value for key, value in self.student.state_dict().items() if key.startswith(ADDED)}
            load_state_dict(self.student, {**added, **weights}, logger='current')
            self.teacher.load_state_dict(self.student.state_dict())
            for key in weights:
                del state_dict[prefix + key]
            # A copy, since a layer may reset itself before it reads its values, as DetectoRS's convolutions do.
            state_dict.update(copy.deepcopy(self.state_dict(prefix=prefix)))
        state_dict.setdefault(f'{prefix}pseudo_counts', self.pseudo_counts)  # format 1 has none
        print_log(
            f'Loading {"a teacher and a student" if ours else "a stock checkpoint into teacher and student"}; '
            f"test scores are the {self.predict_with}'s.",
            logger='current',
        )
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
