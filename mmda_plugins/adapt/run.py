"""`mmda adapt`, from start to finish."""

import contextlib
import dataclasses
import io
import os
from pathlib import Path

from mmengine.dist import barrier, get_world_size, is_main_process

from ..engine.checkpoint_hook import last_checkpoint
from ..engine.configs import load_config
from ..engine.launch import launched, train
from ..engine.safe_load import load_checkpoint
from ..engine.sharding import main_rank_first
from ..translate.folders import config_jobs, run_job
from .export import write_weights
from .outcome import assess
from .plan import make_plan
from .report import write_report
from .request import Request
from .work_dir import TRAINING, admit, write_configs


def _absolute(path: str | None) -> str | None:
    return path if path is None or '://' in path else os.path.abspath(os.path.expanduser(path))


def adapt(request: Request, work_dir: str, resume: bool = False, dry_run: bool = False, launcher: str = 'none') -> None:
    folder = Path(work_dir).absolute()
    request = dataclasses.replace(
        request,
        config=str(_absolute(request.config)),
        target=str(_absolute(request.target)),
        checkpoint=_absolute(request.checkpoint),
    )
    with launched(launcher):
        leader = is_main_process()
        keep = admit(folder, request, resume)
        with main_rank_first():
            if leader:
                print('Checking the config and the data ...', flush=True)
            with contextlib.redirect_stdout(io.StringIO()):  # pycocotools prints as it goes
                plan = make_plan(request, folder, get_world_size())
        barrier()
        if leader:
            if not keep:
                write_configs(folder, request, plan)
            print(*plan.notes, f'The adaptation config is {folder / "config.py"}', sep='\n', flush=True)
        barrier()
        if dry_run:
            return
        config = load_config(folder / 'config.py')
        entries = config.to_dict()  # before the runner changes them
        if 'translation' in config:
            for job in config_jobs(config):
                run_job(job, **config.translation)
        train(config, str(folder / TRAINING), launcher)
    if not leader:
        return
    checkpoint = load_checkpoint(str(last_checkpoint(folder / TRAINING)))
    write_weights(checkpoint, entries, folder / 'adapted.pth')
    print(f'Wrote {folder / "adapted.pth"}, which {request.config} loads. Scoring ...', flush=True)
    outcome = assess(plan, request, checkpoint, folder)
    print(*outcome.summary(), sep='\n')
    write_report(folder, plan, request, outcome)
    print(f'Report: {folder / "report.html"}')
