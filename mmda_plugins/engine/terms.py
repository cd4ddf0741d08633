"""A model's loss is a list of terms, each of which reads one `Step`."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from ..data.streams import DomainStreams
from .batch import Batch, View
from .optim import SideOptim


class Step:
    """One iteration's batches. Each task's subclass adds the passes that its terms share, each made at most once."""

    def __init__(self, model: Any, batches: Mapping[str, Batch]) -> None:
        self.model, self.batches = model, batches
        self.labelled = [stream for stream, batch in batches.items() if batch.weak is None]
        self.target_weight: float = model.target_weight.value if 'target' in batches else 0.0

    @property
    def target(self) -> Batch:
        return self.batches['target']

    @property
    def weak(self) -> View:
        if self.target.weak is None:
            raise ValueError("The target's pipeline must end in DetViews or SegViews.")
        return self.target.weak


class Part(nn.Module):
    """A part of an adaptation model besides its two networks."""

    def prepare(self, model: Any, streams: DomainStreams) -> None:
        """Learn what is needed of the checked data, once any checkpoint has been loaded."""


class LossTerm(Part):
    """Gives named losses, already weighted, and figures for the log. Its parameters are trained under `optim`."""

    optim: SideOptim | None = None

    def forward(self, step: Any) -> dict[str, Tensor]:
        raise NotImplementedError


def named(prefix: str, losses: Mapping[str, Any], weight: float | Tensor = 1.0) -> dict[str, Tensor]:
    """Name a stream's losses `prefix.name`, and weigh those that mmengine sums: the ones with 'loss' in the name."""
    terms = {}
    for name, value in losses.items():
        value = sum(part.mean() for part in value) if isinstance(value, list | tuple) else value.mean()
        terms[f'{prefix}.{name}'] = value * weight if 'loss' in name else value
    return terms
