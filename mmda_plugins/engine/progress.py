"""One line on the terminal that says how far training has come, in place of the full log."""

import sys
import time
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner

from .model import TeacherStudent, unwrapped

TARGET_COST = 4 / 3  # of a labelled stream's: the student's two passes, and the teacher's one


def duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 90:
        return f'{seconds:.0f} s'
    return f'{minutes} min' if minutes < 90 else f'{minutes // 60} h {minutes % 60} min'


def burn_in_cost(streams: Any) -> float:
    """A burn-in step's time over a later step's, from the names of the streams."""
    labelled = len(set(streams) - {'target'})
    return labelled / (labelled + TARGET_COST * ('target' in streams))


class Progress(Hook):
    """On a terminal the line is rewritten each second. Elsewhere a new one is added every `seconds`."""

    def __init__(self, seconds: float = 60) -> None:
        self.in_place = sys.stdout.isatty()
        self.seconds = 1 if self.in_place else seconds

    def _work(self, runner: Runner, steps: int) -> float:
        """What the first `steps` cost, counted in steps after the burn-in."""
        model = unwrapped(runner)
        burn_in = min(model.target_weight.burn_in, steps) if isinstance(model, TeacherStudent) else 0
        return steps - burn_in + (burn_in and burn_in * burn_in_cost(runner.train_dataloader.dataset.streams))

    def before_train(self, runner: Runner) -> None:
        self._began = self._shown = time.monotonic()
        self._first = self._last = runner.iter
        print(
            f'Training steps {runner.iter + 1} to {runner.max_iters}; the full log is in {runner.log_dir}', flush=True
        )

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: dict | None = None, outputs: dict | None = None
    ) -> None:
        now, step, steps = time.monotonic(), runner.iter + 1, runner.max_iters
        if now - self._shown < self.seconds and step < steps:
            return
        first, done, whole = (self._work(runner, count) for count in (self._first, step, steps))
        left = (now - self._began) * (whole - done) / max(done - first, 1e-9)
        loss = runner.message_hub.get_scalar('train/loss').mean(step - self._last)
        line = f'  step {step}/{steps}  loss {loss:.3f}  {duration(left)} left'
        print(
            line.ljust(60) if self.in_place else line, end='\r' if self.in_place and step < steps else '\n', flush=True
        )
        self._shown, self._last = now, step
