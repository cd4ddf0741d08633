"""The labellers of a segmentor: a weak view in, confident pixels out."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmengine.runner import Runner
from mmseg.registry import MODELS
from torch import Tensor

from ..engine.batch import View
from ..engine.model import TeacherStudent
from ..engine.parts import Labeller, Refiner
from ..errors import InputError
from .maps import PixelLabels, known_at, labels_of
from .outputs import SegOutputs
from .pseudo_labels import PseudoLabelledFolder

BALANCING_ROUNDS = 20


class PixelLabeller(Labeller[Tensor, PixelLabels]):
    """The base of a segmentor's labellers. It keeps the pixels whose likeliest class reaches `threshold`.

    The probabilities of a group in the model's `class_groups` all go to its first class.

    `predict(outputs)` returns class probabilities (N, K, h, w) that span the images of `outputs.view('weak')`.

    Args:
        threshold, refiners: see `Labeller`.
    """

    def __init__(self, threshold: float = 0.0, refiners: Sequence[dict] = ()) -> None:
        super().__init__(threshold, refiners)

    def attach(self, model: TeacherStudent) -> None:
        self.align_corners = model.student.align_corners

    def select(self, prediction: Tensor, weak: View) -> PixelLabels:
        for group in (group for group in self.class_groups if len(group) > 1):
            total, prediction = prediction[:, group].sum(1), prediction.clone()
            prediction[:, group] = 0
            prediction[:, group[0]] = total
        return PixelLabels(labels_of(weak.samples), prediction, self.threshold, self.align_corners)


@MODELS.register_module()
class TeacherLabeller(PixelLabeller):
    """The teacher's own probabilities as pseudo-labels, as in Mean Teacher (Tarvainen and Valpola, 2017).

    Args:
        threshold, refiners: see `Labeller`.

    Example:
        labeller=dict(type='TeacherLabeller', refiners=[dict(type='FoundationProbe'), dict(type='Sharpen')])
    """

    def predict(self, outputs: SegOutputs) -> Tensor:
        return outputs.teacher().logits.softmax(1)


@MODELS.register_module()
class StoredLabeller(PixelLabeller):
    """The label maps that `mmda label` wrote before a round of TransDA (Chen et al., 2022).

    Example:
        labeller=dict(type='StoredLabeller'), with target=dict(type='PseudoLabelledFolder', root=..., labels=...)
    """

    def __init__(self) -> None:
        super().__init__()

    def prepare(self, runner: Runner) -> None:
        target = runner.train_dataloader.dataset.streams.get('target')
        if not isinstance(target and target.dataset, PseudoLabelledFolder):
            raise InputError("Stored pseudo-labels (online=False) need a target of type 'PseudoLabelledFolder'.")

    def forward(self, outputs: SegOutputs) -> PixelLabels:  # type: ignore[override]
        return PixelLabels(labels_of(outputs.view('weak').samples))


def sharpened(probabilities: Tensor, counted: Tensor) -> Tensor:
    """Squared probabilities (N, K, h, w), normalised so that each class keeps its sum over the `counted` cells.

    Squaring alone would favour the commonest class. Each class's factor is found by Sinkhorn's iteration.
    """
    cells = probabilities.movedim(1, -1)[counted].clamp(min=1e-6)
    sums, squares = cells.sum(0), cells.square()
    factors = torch.ones_like(sums)
    for _ in range(BALANCING_ROUNDS if len(cells) else 0):
        factors = sums / ((squares @ factors).reciprocal() @ squares)
    return F.normalize(probabilities.clamp(min=1e-6).square() * factors.view(-1, 1, 1), p=1, dim=1)


@MODELS.register_module()
class Sharpen(Refiner[Tensor]):
    """Makes the probabilities surer, and keeps each class's share of the batch.

    A student that learns soft labels on distorted views is less sure than its teacher, and becomes the next teacher.
    The doubt then spreads until thin classes are no longer the likeliest anywhere.

    Example:
        refiners=[dict(type='Sharpen')]
    """

    def forward(self, prediction: Tensor, weak: View) -> Tensor:
        return sharpened(prediction, known_at(labels_of(weak.samples), prediction.shape[2:]))
