"""TransDA's stages in turn: train, label the target, train again."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.dist import is_main_process

from ..engine.checkpoint_hook import last_checkpoint
from ..engine.configs import load_config
from ..engine.launch import train
from ..engine.sharding import lock_for_all, on_main_rank
from ..errors import InputError
from .pseudo_labels import label_target
from .stage_folder import Stage


def _target(config: Config) -> Any:
    return config.train_dataloader.dataset.get('target') or {}


def _run_stage(config: Config, stage: Stage, previous: Path | None, for_later: bool, launcher: str) -> dict[str, float]:
    if 'labels' in _target(config):
        _target(config)['labels'] = str(stage.labels)
        label_target(config, str(previous), overwrite=not last_checkpoint(stage.path))
    given = config.get('load_from')
    if previous and Path(given or '').parent.name == previous.parent.name:
        config.load_from = str(previous)  # the stage before, wherever --work-dir has put it
    if (scores := on_main_rank(stage.begin, config, given, for_later)) is not None:
        return scores
    with contextlib.ExitStack() as stack:
        on_main_rank(stack.enter_context, stage.writing_checkpoints())
        logged = train(config, str(stage.path), launcher)
    scores = {
        name.removeprefix('val/'): value for name, value in logged.items() if name.startswith('val/') and 'IoU' in name
    }
    on_main_rank(stage.finish, scores)
    return scores


def run_rounds(
    stages: Sequence[str],
    work_dir: str = 'work_dirs',
    options: Mapping[str, Any] | None = None,
    launcher: str = 'none',
    overwrite: bool = False,
) -> Path:
    """Run each config in `work_dir/<its name>`, going on from wherever an earlier call stopped.

    Returns the last stage's checkpoint.
    """
    configs = [load_config(path, options) for path in stages]
    if len({Path(path).stem for path in stages}) < len(stages):
        raise InputError('The stages need different file names, since each names a work folder.')
    for path, config in zip(stages, configs, strict=True):
        if not config.get('train_dataloader') or not config.get('train_cfg'):
            raise InputError(f'{path} trains nothing: it has no train_dataloader or train_cfg.')
    if 'labels' in _target(configs[0]):
        raise InputError(f'{stages[0]} needs pseudo-labels, so it cannot come first. Start with the warm-up.')
    folders = [Stage(Path(work_dir), Path(path)) for path in stages]
    checkpoint = None
    with contextlib.ExitStack() as stack:
        for index, (stage, config) in enumerate(zip(folders, configs, strict=True)):
            lock_for_all(stack, stage.path)
            starts = [earlier.load_from for earlier in configs[: index + 1] if earlier.get('load_from')]
            on_main_rank(stage.check, [*stages, *starts], _target(config).get('root', ()), overwrite)
        for stage in reversed(folders) if overwrite else ():
            on_main_rank(stage.clear)
        for number, (stage, config) in enumerate(zip(folders, configs, strict=True), 1):
            if is_main_process():
                print(f'Stage {number} of {len(stages)}: {stage.path}', flush=True)
            for_later = is_main_process() and any(later.is_unfinished() for later in folders[number:])
            scores = _run_stage(config, stage, checkpoint, for_later, launcher)
            if is_main_process():
                means = (f'{name}: {score:.2f}' for name, score in scores.items() if 'mIoU' in name)
                print('  done.', *means, flush=True)
            checkpoint = last_checkpoint(stage.path)
            if checkpoint is None:
                raise InputError(f'{config.filename} saved no checkpoint; its checkpoint hook needs save_last=True.')
    assert checkpoint is not None
    return checkpoint
