"""`mmda adapt`, from start to finish."""

import contextlib
import time
from dataclasses import dataclass
from pathlib import Path

from mmengine.config import Config
from mmengine.dist import get_world_size, is_main_process

from ..assess import Comparison
from ..data.terminal import quiet
from ..engine.checkpoint_hook import last_checkpoint
from ..engine.configs import load_config
from ..engine.deadline import Deadline
from ..engine.launch import launched, train
from ..engine.sharding import lock_for_all, on_main_rank
from ..translate.folders import config_jobs, run_job
from .planning import make_plan
from .request import Plan, Request
from .results import write_results
from .work_dir import CONFIG, REPORT, WEIGHTS, RunFolder


@dataclass(frozen=True)
class Adaptation:
    """What `adapt` returns. A file that has not been written, as after a dry run, is None."""

    config: Path | None
    checkpoint: Path | None
    report: Path | None
    comparison: Comparison | None  # None unless this call finished the run


def translate_for(config: Config) -> None:
    """Write any translated sets that a planned config trains on."""
    for job in config_jobs(config) if 'translation' in config else ():
        run_job(job, **config.translation, overwrite=True)


def _train(folder: RunFolder, launcher: str, began: float) -> None:
    config = load_config(folder.path / CONFIG)
    translate_for(config)
    budget, pace = folder.request.time, on_main_rank(lambda: folder.plan.pace)
    with contextlib.ExitStack() as stack:
        on_main_rank(stack.enter_context, folder.writing_checkpoints())
        train(config, str(folder.training), launcher, [Deadline(began + budget, pace)] if budget and pace else [])


def run(
    request: Request, work_dir: Path, resume: bool, overwrite: bool, dry_run: bool, launcher: str, began: float | None
) -> Adaptation:
    folder, comparison = RunFolder(work_dir, request), None
    began = time.monotonic() if began is None else began

    def planner(request: Request) -> Plan:
        print('Checking the config and the data ...', flush=True)
        under_way = resume and last_checkpoint(folder.training) and (work_dir / CONFIG).exists()
        stored = load_config(work_dir / CONFIG).to_dict() if under_way else None
        with quiet():
            return make_plan(request, work_dir, get_world_size(), stored, began=began, budget=folder.request.time)

    with contextlib.ExitStack() as stack:
        with launched(launcher):
            leader = is_main_process()
            lock_for_all(stack, work_dir)
            if trains := on_main_rank(folder.prepare, planner, resume, overwrite, dry_run):
                _train(folder, launcher, began)
        if trains and leader:
            with folder.writing_results():
                comparison = write_results(folder)
    config, weights, report = (
        path if (path := work_dir / name).exists() else None for name in (CONFIG, WEIGHTS, REPORT)
    )
    return Adaptation(config, weights, report, comparison)
