"""What changed between two models' predictions over the target. This needs no labels, and says nothing of quality."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..data.owned import file_digest
from ..data.terminal import progress
from ..formats.predictions import Prediction
from ..inputs.target import TargetImage
from .drawing import SIDE
from .inference import Predictor

MAX_IMAGES = 2000  # of a larger target, a random sample of this many is looked at
MOST_CHANGED, FOR_REVIEW = 8, 60


@dataclass(frozen=True)
class Change:
    """The predictions on a group of images."""

    images: int
    changed: float  # the percentage of boxes or pixels that differ
    amounts: dict[str, list[float]]  # ['before' or 'after'][class number]: boxes an image, or % of the pixels


@dataclass(frozen=True)
class Changes:
    unit: str  # 'boxes' or 'pixels'
    total_images: int  # in the target, of which `overall.images` were looked at
    overall: Change
    folders: dict[str, Change]
    most_changed: list[str]  # the images' names


class Example(NamedTuple):
    image: TargetImage
    predictions: dict[str, Prediction]  # by 'before' and 'after'
    changed: float  # boxes, or the share of the pixels


class _Sums:
    def __init__(self, models: Sequence[str], classes: int) -> None:
        self.images, self.difference = 0, np.zeros(2)
        self.amounts = {when: np.zeros(classes) for when in models}

    def add(self, amounts: dict[str, np.ndarray], difference: tuple[float, float]) -> None:
        self.images += 1
        self.difference += difference
        for when, amount in amounts.items():
            self.amounts[when] += amount

    def change(self) -> Change:
        changed, total = self.difference.tolist()
        amounts = {when: (amount / self.images).tolist() for when, amount in self.amounts.items()}
        return Change(self.images, 100 * changed / total if total else 0.0, amounts)


def random_images(images: Sequence[TargetImage], count: int) -> list[TargetImage]:
    """At most `count` of them in a random order, the same each time."""
    return [images[index] for index in np.random.default_rng(0).permutation(len(images))[:count]]


def find_changes(
    predictor: Predictor,
    images: Sequence[TargetImage],
    trained_on: Collection[str] = (),
    max_images: int = MAX_IMAGES,
) -> tuple[Changes, list[Example], list[Example]]:
    """The changes, the images that changed most, and random ones that changed at all, for a blind review.

    If no image changed, random ones stand in for those that changed most. Only the examples' predictions are kept, so
    memory does not grow with the target.
    """
    networks, classes, sample = list(predictor.networks), len(predictor.chosen.names), random_images(images, max_images)
    overall, folders = _Sums(networks, classes), {}
    most: list[Example] = []
    review: list[Example] = []
    rows = zip(sample, predictor([image.path for image in sample], SIDE), strict=True)
    for image, found in progress(rows, 'Predicting on the target', len(sample)):
        difference = found['before'].difference(found['after']) if 'before' in found else (0.0, 0.0)
        amounts = {when: prediction.amounts(classes) for when, prediction in found.items()}
        if image.folder not in folders:
            folders[image.folder] = _Sums(networks, classes)
        for sums in (overall, folders[image.folder]):
            sums.add(amounts, difference)
        example = Example(image, {when: one.flattened() for when, one in found.items()}, difference[0])
        most = sorted([*most, example], key=lambda one: -one.changed)[:MOST_CHANGED]
        wanted = example.changed > 0 and len(review) < FOR_REVIEW
        if wanted and not (trained_on and file_digest(image.path) in trained_on):
            review.append(example)
    changed = [example for example in most if example.changed]
    changes = Changes(
        predictor.task.unit,
        len(images),
        overall.change(),
        {name: folders[name].change() for name in sorted(folders)},
        [example.image.name for example in changed],
    )
    return changes, changed or most, review
