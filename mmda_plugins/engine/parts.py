"""The parts of an adaptation model that a config lists: loss terms, a labeller and its refiners."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import torch
from mmengine.registry import MODELS
from mmengine.runner import Runner
from torch import Tensor, nn

from ..errors import InputError
from .batch import View
from .optim import SideOptim

if TYPE_CHECKING:
    from .model import TeacherStudent
    from .step_outputs import StepOutputs

Losses = dict[str, Tensor]
Prediction = TypeVar('Prediction')
PseudoLabels = TypeVar('PseudoLabels')
PartType = TypeVar('PartType', bound='Part')


class Part(nn.Module):
    """A part of an adaptation model besides its two networks. Its buffers and weights are saved in checkpoints."""

    @property
    def name(self) -> str:
        """Its attribute on its owner, and its prefix in a checkpoint: `my_loss` for a class `MyLoss`."""
        return re.sub('(?<=[a-z0-9])(?=[A-Z])', '_', type(self).__name__).lower()

    def attach(self, model: 'TeacherStudent') -> None:
        """Called once the two networks are built. Make any layers here, and refuse a network that does not suit."""

    def prepare(self, runner: Runner) -> None:
        """Called before the first step, once the data has been checked and any checkpoint loaded."""


class LossTerm(Part):
    """One term of the loss. It reads a step's outputs, returns named losses, and changes nothing else.

    Attributes:
        uses_target: whether it is left out while the target has no weight, as in the burn-in.
        optim: how its own weights are trained, if it has any. By default with the settings of `SideOptim`.
    """

    uses_target = True
    optim = SideOptim()

    def forward(self, outputs: Any) -> Losses:
        """Values with 'loss' in their name are summed and minimised, as mmengine does. The others are only logged."""
        raise NotImplementedError

    def labeller_options(self) -> dict:
        """The arguments of the model's labeller that were given to this term, as the papers' configs give them."""
        return {}


class Refiner(Part, Generic[Prediction]):
    """Changes a labeller's prediction before its threshold is applied."""

    @property
    def label_weight(self) -> float:
        """How much the loss on the pseudo-labels is to count, from 0 to 1."""
        return 1.0

    def forward(self, prediction: Prediction, weak: View) -> Prediction:
        raise NotImplementedError


class Labeller(Part, Generic[Prediction, PseudoLabels]):
    """Makes the pseudo-labels of the target's weak view: it predicts, refines, and keeps what reaches a threshold.

    A labeller of your own inherits `BoxLabeller` or `PixelLabeller`, and implements `predict`.

    Args:
        threshold: the score from which a prediction becomes a pseudo-label.
        refiners: configs of `Refiner`s, which are applied in turn.
    """

    def __init__(self, threshold: float, refiners: Sequence[dict] = ()) -> None:
        super().__init__()
        if not 0 <= threshold < 1:
            raise InputError(f'The threshold on pseudo-labels must be at least 0 and under 1, not {threshold}.')
        self.threshold, self.refiners = threshold, add_parts(self, refiners, Refiner)
        self.class_groups: list[list[int]] = []  # the model's

    @property
    def label_weight(self) -> float:
        """Of the loss on its pseudo-labels."""
        return math.prod(refiner.label_weight for refiner in self.refiners)

    def predict(self, outputs: Any) -> Prediction:
        raise NotImplementedError

    def select(self, prediction: Prediction, weak: View) -> PseudoLabels:
        raise NotImplementedError

    @torch.no_grad()
    def forward(self, outputs: 'StepOutputs') -> PseudoLabels:
        weak, prediction = outputs.view('weak'), self.predict(outputs)
        for refiner in self.refiners:
            prediction = refiner(prediction, weak)
        return self.select(prediction, weak)


def build_part(config: dict, base: type[PartType]) -> PartType:
    part = MODELS.build(config)
    if not isinstance(part, base):
        raise InputError(f'{type(part).__name__} is not a {base.__name__}, so it cannot stand where one is expected.')
    return part


def add_parts(owner: nn.Module, configs: Iterable[dict], base: type[PartType]) -> list[PartType]:
    """Build parts as children of `owner`, each under its name, so that a checkpoint does not depend on their order."""
    parts = [build_part(config, base) for config in configs]
    for index, part in enumerate(parts):
        earlier = sum(other.name == part.name for other in parts[:index])
        owner._modules[f'{part.name}_{earlier + 1}' if earlier else part.name] = part
    return parts


def named(prefix: str, losses: Mapping[str, Any], weight: float | Tensor = 1.0) -> Losses:
    """Name a network's losses `prefix.name`, and weigh those that mmengine sums: the ones with 'loss' in the name."""
    terms = {}
    for name, value in losses.items():
        value = sum(part.mean() for part in value) if isinstance(value, list | tuple) else value.mean()
        terms[f'{prefix}.{name}'] = value * weight if 'loss' in name else value
    return terms
