"""Which image a stream draws at a given place in a run."""

import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from torch.utils.data import Sampler

from .seeding import derive_seed

SETTLING_DRAWS = 2000
MOST_REPEATS = 10  # times as often as under even sampling that one image may be drawn


Balance = Callable[[Sequence[Collection[int]]], np.ndarray]  # from each image's classes to its chance


class Draw(NamedTuple):
    """One slot of one batch: `position` counts the slots of all ranks since step 0."""

    seed: int
    position: int


class StepSampler(Sampler):
    """An endless run of `Draw`s for one rank. Set `seed` and `start` (a step) before iterating."""

    def __init__(self, batch_size: int, rank: int = 0, world_size: int = 1) -> None:
        if batch_size < 1:
            raise ValueError(f'batch_size must be at least 1, not {batch_size}.')
        self.batch_size, self.rank, self.world_size = batch_size, rank, world_size
        self.seed = self.start = 0

    def __iter__(self) -> Iterator[Draw]:
        step = self.start
        while True:
            first = (step * self.world_size + self.rank) * self.batch_size
            yield from (Draw(self.seed, first + slot) for slot in range(self.batch_size))
            step += 1

    def __len__(self) -> int:
        return self.batch_size  # loggers ask; the loop decides when to stop


def _holding(classes: Sequence[Collection[int]]) -> np.ndarray:
    """(N, K): 1 where an image holds a class. An image with none counts as holding a class of its own kind."""
    held = [list(labels) or [-1] for labels in classes]
    columns = np.unique(np.concatenate(held), return_inverse=True)[1]
    holding = np.zeros((len(held), columns.max() + 1))
    holding[np.repeat(np.arange(len(held)), [len(labels) for labels in held]), columns] = 1
    return holding


def class_balanced(classes: Sequence[Collection[int]]) -> np.ndarray:
    """Each image's chance if a class is drawn evenly, and then an image that holds it. `classes` lists each image's."""
    holding = _holding(classes)
    return (holding / holding.sum(0)).mean(1)


def rare_classes_first(classes: Sequence[Collection[int]]) -> np.ndarray:
    """Each image's chance under TransDA's sampler, once that has settled.

    It draws a class with the weight 1 / log(1.01 + the class's share of the counts so far), then an image that holds
    the class, and counts every class in that image. Here the counts grow by what each draw is expected to add.
    """
    holding = _holding(classes)
    image_given_class = holding / holding.sum(0)
    counts_given_class = holding.T @ image_given_class  # (K, K)
    counts = np.ones(holding.shape[1])
    for _ in range(SETTLING_DRAWS):
        weights = 1 / np.log(1.01 + counts / counts.sum())
        class_chances = weights / weights.sum()
        counts += counts_given_class @ class_chances
    return image_given_class @ class_chances


def capped(chances: np.ndarray) -> np.ndarray:
    """The chances with none over min(`MOST_REPEATS`, √N) / N. What is taken off goes to the others in proportion."""
    cap = min(MOST_REPEATS, len(chances) ** 0.5) / len(chances)
    full = np.zeros(len(chances), bool)
    while (over := chances > cap * (1 + 1e-9)).any():
        full |= over
        chances = np.where(full, cap, chances * (1 - cap * full.sum()) / chances[~full].sum())
    return chances


class ImageSampler:
    """Maps a place in a stream to an image, with no state. Each batch comes from one group.

    Args:
        name: the stream's, so that sets of equal size are not paired.
        groups: each image's group, such as portrait or landscape.
        batch_size: the stream's images in one rank's batch.
        chances: each image's; None draws every image once an epoch.
    """

    def __init__(self, name: str, groups: np.ndarray, batch_size: int = 1, chances: np.ndarray | None = None) -> None:
        self.name, self.groups, self.batch_size = name, groups, batch_size
        self.members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
        self.cumulative = None if chances is None else [chances[members].cumsum() for members in self.members]
        sizes = [len(members) for members in self.members]
        self.epoch_size = sum(size + -size % batch_size for size in sizes) if sizes[1:] else len(groups)

    def index(self, seed: int, position: int) -> int:
        if self.cumulative is None:
            epoch, offset = divmod(position, self.epoch_size)
            return int(_epoch_order(self, seed, epoch)[offset])
        batch, slot = divmod(position, self.batch_size)
        generator = np.random.default_rng(derive_seed(seed, self.name, 'batch', batch))
        masses = np.array([cumulative[-1] for cumulative in self.cumulative])
        group = generator.choice(len(masses), p=masses / masses.sum())
        return int(
            self.members[group][self.cumulative[group].searchsorted(generator.random(slot + 1)[-1] * masses[group])]
        )


@functools.lru_cache(maxsize=8)
def _epoch_order(sampler: ImageSampler, seed: int, epoch: int) -> np.ndarray:
    generator = np.random.default_rng(derive_seed(seed, sampler.name, epoch))
    orders = [generator.permutation(members) for members in sampler.members]
    if len(orders) == 1:
        return orders[0]
    size = sampler.batch_size  # a group's last batch is filled from its first images
    batches = np.vstack([np.resize(order, (-(-len(order) // size), size)) for order in orders])
    return generator.permutation(batches).ravel()
