"""Randomness as a function of where we are (seed, step, rank, slot), so that resuming needs no replay."""

import contextlib
import hashlib
import random
from collections.abc import Iterator

import numpy as np
import torch


def derive_seed(*key: object) -> int:
    """A 32-bit seed that depends on every part of `key`, the same in every process."""
    return int.from_bytes(hashlib.blake2b('/'.join(map(str, key)).encode(), digest_size=4).digest(), 'little')


def seed_host(*key: object) -> None:
    """Seed the CPU generators that transforms draw from."""
    seed = derive_seed(*key)
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)


@contextlib.contextmanager
def seeded(*key: object) -> Iterator[None]:
    """Seed the CPU generators for a block, and leave them afterwards as they were."""
    states = random.getstate(), np.random.get_state(), torch.get_rng_state()
    seed_host(*key)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])
