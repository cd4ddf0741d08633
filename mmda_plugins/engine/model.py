"""The base of every adaptation model: the user's network, twice, with a labeller and a list of loss terms."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from mmengine.config import ConfigDict
from mmengine.logging import print_log
from mmengine.model import BaseModel, is_model_wrapper
from mmengine.optim import OptimWrapper
from mmengine.registry import MODELS
from mmengine.runner import Runner
from mmengine.runner.checkpoint import load_state_dict
from torch import Tensor, nn

from ..data.migrate import migrate_state_dict
from ..errors import InputError
from .batch import Batch, StreamPreprocessor, View
from .memory_format import set_memory_format, takes_channels_last
from .parts import Labeller, Losses, LossTerm, Part, add_parts, build_part
from .precision import MixedPrecision
from .step_outputs import StepOutputs
from .target_weight import TargetWeight
from .weights import check_fit

ROLES = ('teacher', 'student')
# The methods of mmdet's and mmseg's models that predict, and so belong to the network that is tested.
PREDICTING = ('predict', 'extract_feat', 'encode_decode', 'inference', 'slide_inference', 'whole_inference')


class PseudoLabelStats(NamedTuple):
    """What the two networks make of some target images, with no labels."""

    counts: Tensor  # (K,) the pseudo-boxes or pixels by class
    evidence: Tensor  # (K,) the sum of their scores by class, doubtful boxes and pixels included
    agreement: Tensor  # (2,) how many of the pseudo-labels the student shares, and out of how many


def unwrapped(runner: Runner) -> Any:
    """The runner's model, without DDP around it."""
    return runner.model.module if is_model_wrapper(runner.model) else runner.model


class TeacherStudent(BaseModel):
    """A student that learns from the loss terms, and a teacher: its exponential moving average, kept by `MeanTeacher`.

    A checkpoint holds them as `student.*` and `teacher.*`. A plain checkpoint of the toolbox loads into both. An
    attribute that the model lacks is the student's, so a hook that was written for the plain model still finds its
    `backbone`. But `predict`, `extract_feat` and their kin are those of the network that is tested.

    Args:
        network: the config of the user's model.
        terms: configs of `LossTerm`s. The loss is their sum, and their order makes no difference.
        labeller: the config of the `Labeller` that makes the pseudo-labels; by default a `TeacherLabeller`.
        predict_with: which network is tested and exported, 'teacher' or 'student'.
        channels_last: keep convolution weights and images in the layout that is faster on most hardware,
            unless the network has layers that are known not to take it.
        partial_load: accept a checkpoint whose head does not fit, as when fine-tuning from other classes.
        class_groups: lists of class numbers. On the target, the classes of a list are not told apart, and a detector
            gets no pseudo-box of a class that is in none.
        data_preprocessor: a config's top-level one, which the runner passes; used if the network names none.
    """

    preprocessor = StreamPreprocessor
    outputs_type: type[StepOutputs] = StepOutputs
    own_teacher_stats = False  # whether the teacher keeps BatchNorm statistics of its own once the burn-in is over

    def __init__(
        self,
        network: dict,
        terms: Sequence[dict],
        labeller: dict | None = None,
        predict_with: str = 'teacher',
        channels_last: bool = True,
        partial_load: bool = False,
        class_groups: Sequence[Sequence[int]] = (),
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
        self.predict_with, self.partial_load, self.memory_format = predict_with, partial_load, layout
        self.target_weight, self.precision = TargetWeight(), MixedPrecision()
        self.checkpoint_name: str | None = None  # for messages
        self.num_classes = self.count_classes(student)
        self.class_names = [f'class {label}' for label in range(self.num_classes)]
        for name in ('source_counts', 'pseudo_counts'):  # the labels, and pseudo-labels, that have been trained on
            self.register_buffer(name, torch.zeros(self.num_classes, dtype=torch.int64))
        # Terms run in a fixed order, so that the order of their list does not decide which random numbers each draws.
        self.terms = sorted(add_parts(self, terms, LossTerm), key=lambda term: (term.uses_target, term.name))
        options = {key: value for term in self.terms for key, value in term.labeller_options().items()}
        self.labeller = build_part({'type': 'TeacherLabeller', **options, **(labeller or {})}, Labeller)
        self.class_groups = self.labeller.class_groups = [list(group) for group in class_groups]
        if not all(0 <= label < self.num_classes for group in class_groups for label in group):
            raise InputError(f"class_groups holds a number that is not one of the model's {self.num_classes} classes.")
        for part in self.parts():
            part.attach(self)
        set_memory_format(self, layout)

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith('_') or 'student' not in self._modules:
                raise
            return getattr(self._modules[self.predict_with if name in PREDICTING else 'student'], name)

    @staticmethod
    def count_classes(network: nn.Module, /) -> int:
        """How many classes the user's network has. Raises the reason if it cannot be adapted."""
        raise NotImplementedError

    def count_labels(self, outputs: Any) -> Losses:
        """Add a step's labels and pseudo-labels to their counts. Returns figures for the log."""
        raise NotImplementedError

    def pseudo_label_stats(self, weak: View) -> PseudoLabelStats:
        raise NotImplementedError

    def outputs_on(self, weak: View, teacher: nn.Module | None = None) -> Any:
        """The outputs of a step that has a weak view of the target and nothing else."""
        return self.outputs_type(self, dict(target=Batch(*weak, weak)), teacher)

    def parts(self) -> list[Part]:
        return [*self.terms, self.labeller, *self.labeller.refiners]

    def prepare(self, runner: Runner) -> None:
        """Take the class names from the checked data, and let each part learn what it needs of it."""
        classes = runner.train_dataloader.dataset.metainfo.get('classes') or ()
        if len(classes) > self.num_classes:
            raise InputError(f'The source has {len(classes)} classes, and the model {self.num_classes}.')
        self.class_names[: len(classes)] = map(str, classes)
        for part in self.parts():
            part.prepare(runner)

    def loss(self, batches: dict[str, Batch]) -> Losses:
        outputs, losses = self.outputs_type(self, batches), Losses()
        for term in self.terms:
            if term.uses_target and not outputs.target_weight:
                continue
            own = term(outputs)
            if taken := own.keys() & losses.keys():
                raise InputError(f'{type(term).__name__} returns {min(taken)!r}, and so does another term.')
            losses.update(own)
        if not losses:  # there are no labels, and pseudo-labels count nothing
            losses['loss'] = torch.zeros((), device=self.source_counts.device)
        return {**losses, **self.count_labels(outputs)}

    def forward(self, inputs: Any, data_samples: list | None = None, mode: str = 'tensor') -> Any:
        if mode != 'loss':
            return getattr(self, self.predict_with)(inputs, data_samples, mode=mode)
        with self.precision.confined(self, self.source_counts.device.type):
            return self.loss(inputs)

    def train_step(self, data: dict, optim_wrapper: OptimWrapper) -> Losses:
        """As mmengine's, but the images are let go before the backward pass, and a non-finite loss leaves no trace."""
        buffers = [buffer for buffer in self.buffers() if buffer.is_floating_point()]
        counts = [self.source_counts, self.pseudo_counts]
        before = [value for group in (buffers, counts) if group for value in torch._foreach_mul(group, 1)]
        with optim_wrapper.optim_context(self):
            losses = self._run_forward(self.data_preprocessor(data, True), mode='loss')
        total, logged = self.parse_losses(losses)
        optim_wrapper.update_params(total)
        if not getattr(optim_wrapper, 'loss_was_finite', True):  # an overflow has reached BatchNorm's statistics
            for buffer, value in zip(buffers + counts, before, strict=True):
                buffer.copy_(value)
        return logged

    def init_weights(self) -> None:
        self.student.init_weights()
        self.teacher.load_state_dict(self.student.state_dict())

    def train(self, mode: bool = True) -> 'TeacherStudent':
        self.training = mode
        for name, child in self._modules.items():  # `named_children` are the student's while a user's hook runs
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
        if ours:
            migrate_state_dict(state_dict, self.state_dict(prefix=prefix), prefix)
        else:  # the network converts any older names; what a plain checkpoint cannot hold stays as it is
            load_state_dict(self.student, weights, logger='current')
            self.teacher.load_state_dict(self.student.state_dict())
            # A copy, since a layer may reset itself before it reads its values, as DetectoRS's convolutions do.
            state_dict.update(copy.deepcopy(self.state_dict(prefix=prefix)))
        for key in self.student.state_dict().keys() | weights.keys():  # those under the network's own names
            state_dict.pop(prefix + key, None)
        print_log(
            f'Loading {"a teacher and a student" if ours else "a plain checkpoint into teacher and student"}; '
            f"test scores are the {self.predict_with}'s.",
            logger='current',
        )
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
