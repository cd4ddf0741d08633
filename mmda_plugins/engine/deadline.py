"""Ending a run early, so that a command that is running late still ends in its time."""

import collections
import itertools
import statistics
import time
from typing import NamedTuple

from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner

from .ranks import on_any_rank

SLACK = 1.1  # time that is set aside for some work, over its forecast


class Pace(NamedTuple):
    """As forecast, in seconds."""

    step: float
    ending: float  # of all that follows the last step, from its checkpoint to the report


def ended_early(done: int, planned: int) -> str:
    return f'Training was running late, and ended after step {done:,} of {planned:,} to keep to --time.'


class Deadline(Hook):
    """Makes a step the last, on all ranks, if one more would leave too little time before `time.monotonic()` is `end`.

    If steps take longer than was forecast, then so will the ending.
    """

    priority = 'HIGHEST'

    def __init__(self, end: float, pace: Pace) -> None:
        self.end, self.pace = end, pace
        self._starts: collections.deque[float] = collections.deque(maxlen=16)  # a save or a reading is one among them

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: dict | None = None) -> None:
        self._starts.append(now := time.monotonic())
        taken = [later - earlier for earlier, later in itertools.pairwise(self._starts)]
        step = max(statistics.median_low([self.pace.step, *taken]), self.pace.step)
        needed = step * (2 + SLACK * self.pace.ending / self.pace.step)
        if runner.iter + 1 < runner.max_iters and on_any_rank(now + needed > self.end):
            if is_main_process():
                print(f'\n{ended_early(runner.iter + 1, runner.max_iters)}', flush=True)
            runner.train_loop._max_iters = runner.iter + 1  # so that the hooks read and save, as after any last step
