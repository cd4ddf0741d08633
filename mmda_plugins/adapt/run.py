"""`mmda adapt`, from start to finish."""

import contextlib
import dataclasses
import io
import os
from pathlib import Path

from mmengine.dist import get_world_size, is_main_process

from ..engine.checkpoint_hook import last_checkpoint
from ..engine.configs import load_config
from ..engine.launch import launched, train
from ..engine.safe_load import load_checkpoint
from ..engine.sharding import lock_for_all, on_main_rank
from ..translate.folders import config_jobs, run_job
from .export import write_weights
from .outcome import assess
from .plan import make_plan
from .report import write_report
from .request import Plan, Request
from .work_dir import CONFIG, REPORT, WEIGHTS, RunFolder


def _absolute(path: str | None) -> str | None:
    return path if path is None or '://' in path else os.path.abspath(os.path.expanduser(path))


def _train(folder: RunFolder, launcher: str) -> None:
    config = load_config(folder.path / CONFIG)
    if 'translation' in config:
        for job in config_jobs(config):
            run_job(job, **config.translation, overwrite=True)
    train(config, str(folder.training), launcher)


def _write_results(folder: RunFolder) -> None:
    checkpoint = load_checkpoint(str(last_checkpoint(folder.training)))
    write_weights(checkpoint, folder.config, folder.path / WEIGHTS, None, folder.request.method, folder.start_digest)
    print(f'Wrote {folder.path / WEIGHTS}, which {folder.request.config} loads. Scoring ...', flush=True)
    folder.plan.notes += folder.changes
    outcome = assess(folder.plan, folder.request, checkpoint, folder.path)
    print(*outcome.summary(), sep='\n')
    write_report(folder.path, folder.plan, folder.request, outcome)
    print(f'Report: {folder.path / REPORT}')


def adapt(
    request: Request,
    work_dir: str,
    resume: bool = False,
    dry_run: bool = False,
    launcher: str = 'none',
    overwrite: bool = False,
) -> None:
    request = dataclasses.replace(
        request,
        config=str(_absolute(request.config)),
        target=str(_absolute(request.target)),
        checkpoint=_absolute(request.checkpoint),
    )
    folder = RunFolder(Path(str(_absolute(work_dir))), request)

    def planner(request: Request) -> Plan:
        print('Checking the config and the data ...', flush=True)
        with contextlib.redirect_stdout(io.StringIO()):  # pycocotools prints as it goes
            return make_plan(request, folder.path, get_world_size())

    with contextlib.ExitStack() as stack:
        with launched(launcher):
            leader = is_main_process()
            lock_for_all(stack, folder.path)
            if not on_main_rank(folder.prepare, planner, resume, overwrite, dry_run):
                return
            _train(folder, launcher)
        if leader:
            with folder.writing_results():
                _write_results(folder)
