"""Before training: how a model's predictions on the target differ from those on the source."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..data.names import printable, some
from ..data.pictures import spread
from .drawing import SIDE
from .inference import Predictor
from .wording import amount

HARDLY = 0.2  # of what the model finds of a class on the source
FEWEST_SIGHTINGS = 3  # source images that show a class, for its absence on the target to mean something
SHOWN = 6  # classes in the line about shares


@dataclass(frozen=True)
class Shift:
    unit: str  # 'boxes' or 'pixels'
    classes: list[str]
    source: list[float]  # by class: boxes an image, or % of the pixels
    target: list[float]
    images: tuple[int, int]  # looked at, of the source and of the target
    hardly_found: list[str]

    def _change(self, source: float, target: float) -> str:
        return f'{amount(source)} -> {amount(target)}' if self.images[0] else amount(target)

    def lines(self) -> list[str]:
        shown = sorted(np.argsort(-np.abs(np.subtract(self.target, self.source)), kind='stable')[:SHOWN])
        unit = 'boxes an image' if self.unit == 'boxes' else '% of the pixels'
        figures = [f'{self.classes[k]} {self._change(self.source[k], self.target[k])}' for k in shown]
        if self.unit == 'boxes' and len(self.classes) > 1:
            figures.insert(0, f'in all {self._change(sum(self.source), sum(self.target))}')
        source = f'{self.images[0]} source -> ' if self.images[0] else ''
        lines = [f'Predicted on {source}{self.images[1]} target images ({unit}): {", ".join(figures)}.']
        if self.hardly_found:
            lines.append(
                f'Hardly found on the target: {some(self.hardly_found, 10)}. Self-training cannot learn what the model '
                'does not find; if they are there, label a few images (mmda pick).'
            )
        return lines


def hardly_found(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Which classes (K,) all but vanish, from their amounts in each source image (M, K) and target image (N, K)."""
    if not len(source):
        return ~target.any(0)
    seen = (source > 0).sum(0) >= min(FEWEST_SIGHTINGS, len(source))
    return seen & (target.mean(0) < HARDLY * source.mean(0))


def amounts_found(predictor: Predictor, paths: Sequence[str], images: int) -> dict[str, np.ndarray]:
    """By network, (N, K): the boxes, or the % of the pixels, of each class in up to `images` evenly spaced files."""
    classes = len(predictor.chosen.names)
    rows = [{name: own.amounts(classes) for name, own in row.items()} for row in predictor(spread(paths, images), SIDE)]
    return {name: np.array([row[name] for row in rows]).reshape(-1, classes) for name in predictor.networks}


def describe_shift(predictor: Predictor, source: Sequence[str], target: Sequence[str], images: int = 16) -> Shift:
    """Predict, with one network, on up to `images` evenly spaced files of each of `source` and `target`."""
    names = [printable(name) for name in predictor.chosen.names]
    (on_source,), (on_target,) = (amounts_found(predictor, paths, images).values() for paths in (source, target))
    return Shift(
        predictor.task.unit,
        names,
        (on_source.sum(0) / max(len(on_source), 1)).tolist(),
        on_target.mean(0).tolist(),
        (len(on_source), len(on_target)),
        [names[label] for label in np.flatnonzero(hardly_found(on_source, on_target))],
    )
