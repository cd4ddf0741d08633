"""The base of every adaptation model: a stock network, twice."""

import contextlib
import copy
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import torch
from mmengine.config import ConfigDict
from mmengine.logging import print_log
from mmengine.model import BaseDataPreprocessor, BaseModel, is_model_wrapper
from mmengine.registry import MODELS
from torch import Tensor, nn

from ..errors import InputError
from .weights import ADDED, check_fit

ROLES = ('teacher', 'student')
# The detector swaps RoIAlign for a subclass that minds the layout; mmcv's own would silently misread it.
SAFE_OPS = ('mmcv.ops.roi_align.RoIAlign', 'mmcv.ops.multi_scale_deform_attn.MultiScaleDeformableAttention')


class Survey(NamedTuple):
    """What the two networks make of some target images, with no labels."""

    counts: Tensor  # (K,) the teacher's pseudo-boxes or pixels by class
    evidence: Tensor  # (K,) the sum of its scores by class, doubtful boxes and pixels included
    agreement: Tensor  # (2,) how many of the pseudo-labels the student shares, and out of how many


def unwrapped(runner: Any) -> Any:
    """The runner's model, without DDP around it."""
    return runner.model.module if is_model_wrapper(runner.model) else runner.model


def named(prefix: str, losses: Mapping[str, Any], weight: float | Tensor = 1.0) -> dict[str, Tensor]:
    """Name a stream's terms `prefix.term`, and weigh those that mmengine sums: the ones with 'loss' in the name."""
    terms = {}
    for name, value in losses.items():
        value = sum(part.mean() for part in value) if isinstance(value, list | tuple) else value.mean()
        terms[f'{prefix}.{name}'] = value * weight if 'loss' in name else value
    return terms


@contextlib.contextmanager
def replaced(owner: object, **attributes: Any) -> Iterator[None]:
    """Give `owner` other attribute values for a block."""
    before = {name: getattr(owner, name, None) for name in attributes}
    for name, value in attributes.items():
        setattr(owner, name, value)
    try:
        yield
    finally:
        for name, value in before.items():
            setattr(owner, name, value)


def takes_channels_last(network: nn.Module) -> bool:
    """mmcv's compiled layers, but for two, and convolutions that reshape their weights need the plain layout."""
    for kind in {type(module) for module in network.modules()}:
        compiled = any(base.__module__.startswith('mmcv.ops.') for base in kind.__mro__)
        if compiled and f'{kind.__module__}.{kind.__name__}' not in SAFE_OPS:
            return False
        if issubclass(kind, nn.Conv2d) and kind.__name__ not in ('Conv2d', 'Conv2dAdaptivePadding'):
            return False
    return True


class StreamPreprocessor(BaseDataPreprocessor):
    """Runs the network's own preprocessor on each stream, so that each has its own size and padding."""

    def __init__(self, stock: nn.Module, memory_format: torch.memory_format) -> None:
        super().__init__()
        self.stock, self.memory_format = stock, memory_format

    def settings(self, stream: str, batch: dict) -> dict[str, Any]:
        """The stock preprocessor's attributes that differ for this stream."""
        # A batch augmentation would resize the two views of the target apart, or mix unlabelled images.
        return dict(batch_augments=None) if stream in ('target', 'teacher') else {}

    def forward(self, data: dict, training: bool = False) -> dict:
        if 'inputs' in data:
            if training:
                raise InputError("An adaptation model trains on a data set of type 'DomainStreams'.")
            return self.stock(data, training)
        batches = {}
        for stream, batch in data.items():
            with replaced(self.stock, **self.settings(stream, batch)):
                batches[stream] = self.stock(batch, True)
            batches[stream]['inputs'] = batches[stream]['inputs'].contiguous(memory_format=self.memory_format)
            for sample in batches[stream]['data_samples']:
                sample.set_field(stream, 'stream', field_type='metainfo')
        return dict(
            inputs={stream: batch['inputs'] for stream, batch in batches.items()},
            data_samples={stream: batch['data_samples'] for stream, batch in batches.items()},
        )


class TeacherStudent(BaseModel):
    """A student that learns, and a teacher that the `MeanTeacher` hook averages from it.

    A checkpoint holds them as `student.*` and `teacher.*`. A stock checkpoint loads into both.

    Args:
        network: the stock model's config.
        predict_with: which network is tested and exported, 'teacher' or 'student'.
        channels_last: keep convolution weights and images in the layout that is faster on most hardware,
            unless the network has layers that are known not to take it.
        partial_load: accept a checkpoint whose head does not fit, as when fine-tuning from other classes.
        bfloat16: train under bfloat16 autocast, which works on a CPU too. On a GPU, `--amp` is the usual way.
        data_preprocessor: a config's top-level one, which the runner passes; used if the network names none.
    """

    preprocessor = StreamPreprocessor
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
        self.student, self.teacher = student, teacher.requires_grad_(False).eval()
        self.predict_with, self.partial_load, self.bfloat16 = predict_with, partial_load, bfloat16
        self.memory_format = layout
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                module.to(memory_format=self.memory_format)
        self.checkpoint_name: str | None = None  # set by AdaptationLoop, for messages
        self.in_burn_in = False  # set by MeanTeacher
        self.trust = 1.0  # scales what is learned from pseudo-labels; lowered by HealthGuard

    def init_weights(self) -> None:
        for name, child in self.named_children():
            if name != 'teacher' and hasattr(child, 'init_weights'):
                child.init_weights()
        self.teacher.load_state_dict(self.student.state_dict())

    def train(self, mode: bool = True) -> 'TeacherStudent':
        self.training = mode
        for name, child in self.named_children():
            child.train(mode and name != 'teacher')
        return self

    def meet(self, streams: Any) -> None:
        """Learn what is needed of the checked `DomainStreams` before training: here, the class names."""
        classes = streams.metainfo.get('classes')
        if classes and len(classes) > len(self.source_counts):
            raise InputError(f'The source has {len(classes)} classes, and the model {len(self.source_counts)}.')
        self.class_names[: len(classes or ())] = classes or ()

    def count_classes(self, number: int) -> None:
        self.register_buffer('source_counts', torch.zeros(number, dtype=torch.float64))  # labels seen so far
        self.class_names = [f'class {label}' for label in range(number)]

    def side_networks(self) -> Iterable[nn.Module]:
        """Parts trained at a rate of their own. Each has `optim`, a `SideOptim`."""
        return ()

    def loss(self, inputs: dict[str, Tensor], samples: dict[str, list]) -> dict[str, Tensor]:
        raise NotImplementedError

    def survey(self, inputs: dict[str, Tensor], samples: dict[str, list]) -> Survey:
        raise NotImplementedError

    def forward(self, inputs: Any, data_samples: Any = None, mode: str = 'tensor') -> Any:
        if mode != 'loss':
            return getattr(self, self.predict_with)(inputs, data_samples, mode=mode)
        if not self.bfloat16:
            return self.loss(inputs, data_samples)
        with torch.autocast(inputs['source'].device.type, torch.bfloat16):
            return self.loss(inputs, data_samples)

    def train_step(self, data: dict, optim_wrapper: Any) -> dict[str, Tensor]:
        """As mmengine's, but the images are let go before the backward pass, where memory peaks."""
        with optim_wrapper.optim_context(self):
            losses = self._run_forward(self.data_preprocessor(data, True), mode='loss')
        total, logged = self.parse_losses(losses)
        optim_wrapper.update_params(total)
        return logged

    def _load_from_state_dict(self, state_dict: dict, prefix: str, *args: Any, **kwargs: Any) -> None:
        ours = any(key.startswith(f'{prefix}student.') for key in state_dict)
        if not ours:
            for key in [key for key in state_dict if key.startswith(prefix)]:
                value = state_dict.pop(key)
                state_dict.update({f'{prefix}{role}.{key[len(prefix) :]}': value for role in ROLES})
        start = f'{prefix}student.'
        weights = {key[len(start) :]: value for key, value in state_dict.items() if key.startswith(start)}
        check_fit(
            self.student,
            weights,
            f'{self.checkpoint_name or "The checkpoint"} does not fit the model',
            self.partial_load,
            'To fine-tune from a model with other classes, set model.partial_load=True.',
        )
        if not ours:  # what a stock checkpoint cannot hold stays as initialised, without a warning
            for key, value in self.state_dict().items():
                role, _, rest = key.partition('.')
                if role not in ROLES or rest.startswith(ADDED):
                    state_dict.setdefault(prefix + key, value)
        print_log(
            f'Loading {"a teacher and a student" if ours else "a stock checkpoint into teacher and student"}; '
            f"test scores are the {self.predict_with}'s.",
            logger='current',
        )
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
