"""Starting a run from inside `mmda`, as the toolboxes' training scripts would."""

import contextlib
import gc
import io
import itertools
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed
from mmengine.config import Config
from mmengine.dist import barrier, init_dist, is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..errors import InputError
from .checkpoint_hook import last_checkpoint
from .compat import downloads_checked_too
from .outputs import confined
from .progress import Progress

PACKAGE = str(Path(__file__).parents[1])
PATIENCE = 7200  # seconds that the other ranks wait while rank 0 checks a large data set for the first time
_runs = itertools.count(1)


@contextlib.contextmanager
def launched(launcher: str) -> Iterator[None]:
    """Join the launcher's other processes for a block. Without a GPU they talk over gloo."""
    if launcher != 'none':
        _join(launcher)
    with downloads_checked_too():
        yield
    if launcher != 'none':  # not after an error, when the others may never come
        barrier()
        torch.distributed.destroy_process_group()


def _join(launcher: str) -> None:
    variable, starter = ('RANK', 'torchrun') if launcher == 'pytorch' else ('SLURM_PROCID', 'srun')
    if variable not in os.environ:
        raise InputError(f'--launcher {launcher} is for a command that {starter} starts, and {variable} is not set.')
    if launcher == 'pytorch' and int(os.environ.get('LOCAL_RANK', 0)) >= torch.cuda.device_count() > 0:
        raise InputError(f'There are more processes than GPUs: this machine shows {torch.cuda.device_count()}.')
    if launcher == 'pytorch' and not torch.cuda.is_available():
        torch.distributed.init_process_group('gloo', timeout=timedelta(seconds=PATIENCE))
    else:
        init_dist(launcher, backend='nccl', timeout=PATIENCE)


def build_runner(config: Config, work_dir: str, launcher: str = 'none') -> Runner:
    """One that goes on from the last checkpoint in `work_dir`, if there is one, and prints only our own warnings."""
    last = last_checkpoint(work_dir)
    entries = config.to_dict()
    for key, value in confined(entries, Path(work_dir)).items():
        if value != entries[key]:
            config[key] = value
    config.merge_from_dict(
        dict(
            work_dir=work_dir,
            launcher=launcher,
            resume=bool(last),
            load_from=str(last) if last else config.get('load_from'),
        )
    )
    # mmengine shares loggers and visualizers by name, so a second run in one process would log into the first's folder.
    config.experiment_name = f'{config.get("experiment_name") or Path(work_dir).name}_{next(_runs)}'
    if config.get('visualizer'):
        config.visualizer.name = config.experiment_name
    if launcher != 'none' and not torch.cuda.is_available():
        config.model_wrapper_cfg = dict(
            type='MMDistributedDataParallel',
            device_ids=None,
            broadcast_buffers=False,
            find_unused_parameters=config.get('find_unused_parameters', False),
        )
    with contextlib.redirect_stdout(io.StringIO()) as muted:  # the environment and the whole config, also in the log
        runner = Runner.from_cfg(config)
    for handler in runner.logger.handlers:
        if getattr(handler, 'stream', None) is muted:
            handler.setStream(sys.stdout)
            handler.setLevel(max(handler.level, logging.WARNING))
            handler.addFilter(lambda record: record.pathname.startswith(PACKAGE))
    return runner


def train(config: Config, work_dir: str, launcher: str = 'none', hooks: Sequence[Hook] = ()) -> dict[str, float]:
    """Returns the last value of all that was logged. The models and the optimizer are freed."""
    logged = _train(build_runner(config, work_dir, launcher), hooks)
    gc.collect()  # a runner holds them in a cycle
    return logged


def _train(runner: Runner, hooks: Sequence[Hook]) -> dict[str, float]:
    for hook in hooks:
        runner.register_hook(hook)
    if is_main_process():
        runner.register_hook(Progress(), 'LOW')
    try:
        runner.train()
    finally:  # the logger stays the current one, and would take in whatever this process does next
        for handler in [handler for handler in runner.logger.handlers if isinstance(handler, logging.FileHandler)]:
            runner.logger.removeHandler(handler)
            handler.close()
    return {name: float(history.current()) for name, history in runner.message_hub.log_scalars.items()}
