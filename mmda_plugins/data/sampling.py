"""Which image a stream draws at a given place in a run."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from torch.utils.data import Sampler

from .seeding import derive_seed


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


@functools.lru_cache(maxsize=8)
def _order(seed: int, stream: str, epoch: int, size: int) -> np.ndarray:
    return np.random.default_rng(derive_seed(seed, stream, epoch)).permutation(size)


def shuffled_index(seed: int, stream: str, position: int, size: int) -> int:
    """Every image once an epoch, in an order of the stream's own, so that equal-sized sets are not paired."""
    epoch, offset = divmod(position, size)
    return int(_order(seed, stream, epoch, size)[offset])


def rare_class_weights(totals: np.ndarray) -> np.ndarray:
    """P(c) ∝ 1 / log(1.01 + share of c), and 0 for a class that never occurs."""
    weights = np.where(totals > 0, 1 / np.log(1.01 + totals / totals.sum()), 0)
    return weights / weights.sum()


class RareClasses:
    """Draw a class, the rarer the likelier, and then an image that holds it.

    Args:
        counts: for each image, its pixels or objects by class.
    """

    def __init__(self, counts: Sequence[dict[int, int]]) -> None:
        holders: dict[int, list[int]] = {}
        for index, image in enumerate(counts):
            for label in image:
                holders.setdefault(label, []).append(index)
        if not holders:
            raise ValueError('Rare-class sampling needs labels, and the source has none.')
        self.holders = [np.array(holders[label]) for label in sorted(holders)]
        self.weights = rare_class_weights(
            np.array([sum(counts[index][label] for index in holders[label]) for label in sorted(holders)])
        )

    def index(self, seed: int, stream: str, position: int) -> int:
        generator = np.random.default_rng(derive_seed(seed, stream, 'rare', position))
        return int(generator.choice(self.holders[generator.choice(len(self.holders), p=self.weights)]))
