"""A few steps of every phase of a run, before the run: so that nothing first fails hours in, and to time it."""

import contextlib
import gc
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.distributed
from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..data.image_info import error_text
from ..data.seeding import seeded
from ..data.terminal import quiet
from ..data.views import unwrap
from ..data.walk import image_root, kind, levels, nested
from ..engine.attributes import replaced
from ..engine.launch import build_runner
from ..engine.model import TeacherStudent, unwrapped
from ..engine.progress import burn_in_cost
from ..errors import InputError, machine_problem
from ..foundation import FitCosts
from ..inputs.user_config import revert_mm_sync_bn
from ..task import Task
from .recipe import second_teacher
from .request import Plan
from .run_configs import resolved


class Phase(NamedTuple):
    name: str  # as it follows "in"
    zoom: int | None = None  # which end of its range every zoom takes
    labels: bool | None = None  # whether there are pseudo-labels; None leaves that to the teacher


BURN_IN = [Phase('the burn-in', zoom=0), Phase('the burn-in', zoom=1)]
FORCED = [Phase('a step with pseudo-labels', 0, True), Phase('a step without any pseudo-label', 1, False)]
ORDINARY = Phase('a step on the target')
TIMED_STEPS, LONG_STEP = 3, 5  # one step's time is a matter of chance, but one of this many seconds is not repeated


@dataclass(frozen=True)
class Costs:
    """In seconds, but for the memory."""

    start: float
    burn_in_step: float
    step: float
    megabytes: float
    checkpoint_megabytes: float = 0.0
    fit: FitCosts | None = None  # the second teacher's
    fit_megabytes: float = 0.0  # at the peak of that, without its examples
    foundation_image: float = 0.0  # one pass of the second teacher


class PhaseHook(Hook):
    """Forces the conditions of each phase in turn, and times its steps. Ordinary steps go on for `seconds`."""

    priority = 'LOWEST'

    def __init__(self, task: Task, phases: list[Phase], seconds: float, workers: int) -> None:
        self.task, self.phases, self.seconds, self.workers = task, phases, seconds, workers
        self.phase = Phase('setting the run up')
        self.times: dict[Phase, list[float]] = {}
        self.conditions = contextlib.ExitStack()
        self.fit: FitCosts | None = None

    def _enter(self, runner: Runner, index: int) -> None:
        self.conditions.close()
        self.phase = self.phases[min(index, len(self.phases) - 1)]
        if self.phase.labels is not None:
            self.conditions.enter_context(self.task.forced_labels(unwrapped(runner), self.phase.labels))
        for zoom in _zooms(runner.train_dataloader.dataset) if self.phase.zoom is not None else ():
            self.conditions.enter_context(replaced(zoom, factors=(zoom.factors[self.phase.zoom],) * 2))
        self._asked = time.monotonic()

    def before_train(self, runner: Runner) -> None:
        self.began = time.monotonic()
        if probe := _second_teacher(unwrapped(runner)):
            probe.is_to_read_ahead = False
            self.fit = probe.fit()  # again, now that its model is loaded and warm
        self.fit_megabytes = _peak_megabytes(unwrapped(runner))
        self._enter(runner, 0)

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: dict | None = None) -> None:
        self._loaded, self._foundation = time.monotonic(), sum(_foundation_seconds(unwrapped(runner)))

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: dict | None = None, outputs: dict | None = None
    ) -> None:
        loading, computing = self._loaded - self._asked, time.monotonic() - self._loaded
        computing -= sum(_foundation_seconds(unwrapped(runner))) - self._foundation  # paid once an image, not each step
        taken = max(computing, loading / self.workers) if self.workers else computing + loading
        (times := self.times.setdefault(self.phase, [])).append(taken)
        if self.phase == ORDINARY and sum(times) >= self.seconds and (len(times) >= TIMED_STEPS or taken > LONG_STEP):
            runner.train_loop.stop_training = True
        self._enter(runner, runner.iter + 1)


def _peak_megabytes(model: TeacherStudent) -> float:
    """Of the tensors on a GPU, or else of this process."""
    if model.source_counts.is_cuda:
        return torch.cuda.max_memory_allocated() / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == 'darwin' else 1024) / 1e6


def _second_teacher(model: TeacherStudent) -> Any:
    return getattr(model.labeller, 'foundation', None)


def _foundation_seconds(model: TeacherStudent) -> list[float]:
    return probe.seconds if (probe := _second_teacher(model)) else []


def _zooms(streams: Any) -> Iterator[Any]:
    for stream in streams.streams.values():
        for level in levels(stream.dataset):
            for step in unwrap(getattr(level, 'pipeline', [])):
                yield from (
                    part for part in unwrap(getattr(step, 'student', step)) if type(part).__name__ == 'RandomZoom'
                )


def _config(plan: Plan, burn_in: int, folder: Path) -> Config:
    """The run's own, but that it saves and reports nothing, reads in one process, and needs no translated set."""
    config = resolved(plan, folder)
    streams = config['train_dataloader']['dataset']
    if streams.pop('source_like', None) and plan.inputs.source:
        streams['target_like'] = image_root(plan.inputs.source.dataset)
    config['train_dataloader'].update(num_workers=0)
    config['train_dataloader'].pop('prefetch_factor', None)
    config['train_cfg'].update(max_iters=100)
    config['default_hooks'].update(checkpoint=None, logger=None)  # which resets a GPU's peak of memory
    config.update(visualizer=dict(type='mmengine.Visualizer'), log_level='CRITICAL', compile=None)
    for part in nested([config['custom_hooks'], config['model']]):
        if kind(part) == 'MeanTeacher':
            part.update(burn_in=burn_in)
        elif kind(part) == 'HealthGuard':
            part.update(interval=100, images=1)
        elif kind(part) == 'TargetCalibration':
            part.update(images=1)
    if probe := second_teacher(config['model']):
        probe.update(examples=2, steps=TIMED_STEPS, fall_back=True)  # so brief a fit would have no say
    revert_mm_sync_bn(config['model'])
    return Config(config)


def rehearse_training(plan: Plan, seconds: float = 0.0) -> tuple[Costs, dict[str, torch.Tensor]]:
    """What a step costs, timed for at least `seconds`, and the teacher's weights afterwards."""
    results = _rehearse(plan, seconds)
    gc.collect()  # a runner holds its models in a cycle
    return results


def _rehearse(plan: Plan, seconds: float) -> tuple[Costs, dict[str, torch.Tensor]]:
    streams, began = plan.entries['train_dataloader']['dataset'], time.monotonic()
    zooms = any(kind(step) == 'RandomZoom' for step in nested(streams))
    burn_in = BURN_IN[: 2 if zooms else 1] if {'source', 'target_labelled'} & set(streams) else []
    phases = [*burn_in, *(FORCED if 'target' in streams else ()), ORDINARY]
    workers = (plan.user_entries.get('train_dataloader') or {}).get('num_workers', 0)
    hook = PhaseHook(plan.inputs.user_config.task, phases, seconds, workers)
    try:
        with (
            tempfile.TemporaryDirectory() as folder,
            replaced(torch.distributed, is_initialized=lambda: False),  # rank 0 rehearses while any others wait
            seeded('rehearsal'),
            quiet(),
            hook.conditions,
        ):
            runner = build_runner(_config(plan, len(burn_in), Path(folder)), folder)
            runner.register_hook(hook)
            model = runner.train()
    except (InputError, ImportError):
        raise
    except Exception as error:  # whatever the user's model, steps and hooks raise
        raise InputError(
            machine_problem(error)
            or f'{kind(plan.user_entries["model"])} cannot be adapted as it is configured. A rehearsal failed in '
            f'{hook.phase.name}: {error_text(error)}'
        ) from error
    step = statistics.median(hook.times.get(ORDINARY) or [1e-3])
    burn_in_step = step * burn_in_cost(runner.train_dataloader.dataset.streams)
    weights = {key: value.cpu().contiguous() for key, value in model.teacher.state_dict().items()}
    moments = [value for state in runner.optim_wrapper.optimizer.state.values() for value in state.values()]
    saved = [*model.state_dict().values(), *weights.values(), *moments]  # the health guard keeps a third network
    checkpoint = sum(value.nbytes for value in saved if torch.is_tensor(value)) / 1e6
    peak = _peak_megabytes(model) + (0 if model.source_counts.is_cuda else checkpoint)  # it is pickled in memory
    foundation_image = statistics.median(_foundation_seconds(model) or [0.0])
    start = hook.began - began
    return Costs(start, burn_in_step, step, peak, checkpoint, hook.fit, hook.fit_megabytes, foundation_image), weights
