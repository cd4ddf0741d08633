"""A few steps of every phase of a run, before the run: so that nothing first fails hours in, and to time it."""

import contextlib
import resource
import statistics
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
from ..errors import InputError
from ..inputs.user_config import revert_mm_sync_bn
from ..task import Task
from .request import Plan
from .run_configs import resolved


class Phase(NamedTuple):
    name: str  # as it follows "in"
    zoom: int | None = None  # which end of its range every zoom takes
    labels: bool | None = None  # whether there are pseudo-labels; None leaves that to the teacher


BURN_IN = [Phase('the burn-in', zoom=0), Phase('the burn-in', zoom=1)]
FORCED = [Phase('a step with pseudo-labels', 0, True), Phase('a step without any pseudo-label', 1, False)]
ORDINARY = Phase('a step on the target')


@dataclass(frozen=True)
class Costs:
    """In seconds, but for the memory."""

    start: float
    burn_in_step: float
    step: float
    megabytes: float
    foundation_image: float = 0.0  # one pass of the second teacher
    example_megabytes: float = 0.0  # that its fit holds of each example


class PhaseHook(Hook):
    """Forces the conditions of each phase in turn, and times its steps. Ordinary steps go on for `seconds`."""

    priority = 'LOWEST'

    def __init__(self, task: Task, phases: list[Phase], seconds: float, workers: int) -> None:
        self.task, self.phases, self.seconds, self.workers = task, phases, seconds, workers
        self.phase = Phase('setting the run up')
        self.times: dict[Phase, list[float]] = {}
        self.conditions = contextlib.ExitStack()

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
        self._enter(runner, 0)

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: dict | None = None) -> None:
        self._loaded, self._foundation = time.monotonic(), sum(_foundation_seconds(unwrapped(runner)))

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: dict | None = None, outputs: dict | None = None
    ) -> None:
        loading, computing = self._loaded - self._asked, time.monotonic() - self._loaded
        computing -= sum(_foundation_seconds(unwrapped(runner))) - self._foundation  # paid once an image, not each step
        taken = max(computing, loading / self.workers) if self.workers else computing + loading
        self.times.setdefault(self.phase, []).append(taken)
        if runner.iter + 1 >= len(self.phases) and sum(self.times[self.phase]) >= self.seconds:
            runner.train_loop.stop_training = True
        self._enter(runner, runner.iter + 1)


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
    config['default_hooks'].update(checkpoint=None)
    config.update(visualizer=dict(type='mmengine.Visualizer'), log_level='CRITICAL', compile=None)
    for part in nested([config['custom_hooks'], config['model']]):
        if kind(part) == 'MeanTeacher':
            part.update(burn_in=burn_in)
        elif kind(part) == 'HealthGuard':
            part.update(interval=100, images=1)
        elif kind(part) == 'FoundationProbe':
            part.update(examples=2)
        elif kind(part) == 'TargetCalibration':
            part.update(images=1)
    revert_mm_sync_bn(config['model'])
    return Config(config)


def rehearse_training(plan: Plan, seconds: float = 0.0) -> tuple[Costs, dict[str, torch.Tensor]]:
    """What a step costs, timed for at least `seconds`, and the teacher's weights afterwards."""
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
    except (InputError, ImportError, torch.cuda.OutOfMemoryError):
        raise
    except Exception as error:  # whatever the user's model, steps and hooks raise
        raise InputError(
            f'{kind(plan.user_entries["model"])} cannot be adapted as it is configured. A rehearsal failed in '
            f'{hook.phase.name}: {error_text(error)}'
        ) from error
    step = statistics.median(hook.times.get(ORDINARY) or [0.0])
    burn_in_step = step * burn_in_cost(runner.train_dataloader.dataset.streams)
    on_gpu = next(model.parameters()).is_cuda
    peak = torch.cuda.max_memory_allocated() if on_gpu else 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    weights = {key: value.cpu().contiguous() for key, value in model.teacher.state_dict().items()}
    foundation_image = statistics.median(_foundation_seconds(model) or [0.0])
    example = probe.probe.bytes_per_example if (probe := _second_teacher(model)) else 0
    return Costs(hook.began - began, burn_in_step, step, peak / 1e6, foundation_image, example / 1e6), weights
