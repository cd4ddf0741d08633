"""TransDA's stages in turn: train, label the target, train again."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.dist import barrier, is_main_process

from ..data.atomic import write_atomic
from ..data.derived import DerivedFolder
from ..engine.checkpoint_hook import last_checkpoint
from ..engine.configs import load_config
from ..engine.launch import train
from ..errors import InputError
from .pseudo_labels import label_target

RECORD = 'stage.json'  # what a stage was started with and, once it has finished, its scores
LEARNED_FROM = ('model', 'optim_wrapper', 'param_scheduler', 'custom_hooks', 'randomness', 'load_from')


def _target(config: Config) -> Any:
    return config.train_dataloader.dataset.get('target') or {}


def _fingerprint(config: Config) -> str:
    """Of all that decides a stage's weights. Workers, logging and the place of the work folder may change."""
    dataset = config.train_dataloader.dataset.to_dict()
    labels = (dataset.get('target') or {}).pop('labels', None)
    manifest = DerivedFolder(labels).manifest() if labels else None
    decisive = [
        [config.get(key) for key in LEARNED_FROM],
        dataset,
        config.train_dataloader.get('batch_size'),
        config.train_cfg.max_iters,
        manifest and [manifest['recipe'], manifest['inputs']],
    ]
    return hashlib.sha256(repr(decisive).encode()).hexdigest()


def _run_stage(config: Config, folder: Path, previous: Path | None, launcher: str) -> dict[str, float]:
    record = dict(fingerprint=_fingerprint(config), scores=None)
    if previous and Path(config.get('load_from') or '').parent.name == previous.parent.name:
        config.load_from = str(previous)  # the stage before, wherever --work-dir has put it
    if last_checkpoint(folder):
        old = json.loads((folder / RECORD).read_bytes()) if (folder / RECORD).exists() else {}
        if old.get('fingerprint') != record['fingerprint']:
            raise InputError(
                f'{folder} was trained with another config or other pseudo-labels, or not by mmda rounds. '
                'Move it away, with the later stages, or name another --work-dir.'
            )
        if old['scores'] is not None:
            return old['scores']
    barrier()
    if is_main_process():
        write_atomic(folder / RECORD, json.dumps(record))
    runner = train(config, str(folder), launcher)
    scores = {
        name.removeprefix('val/'): float(history.current())
        for name, history in runner.message_hub.log_scalars.items()
        if name.startswith('val/') and 'IoU' in name
    }
    if is_main_process():
        write_atomic(folder / RECORD, json.dumps(dict(record, scores=scores)))
    barrier()
    return scores


def run_rounds(
    stages: Sequence[str], work_dir: str = 'work_dirs', options: Mapping[str, Any] | None = None, launcher: str = 'none'
) -> Path:
    """Run each config in `work_dir/<its name>`, going on from wherever an earlier call stopped.

    Returns the last stage's checkpoint.
    """
    configs = [load_config(path, options) for path in stages]
    if len({Path(path).stem for path in stages}) < len(stages):
        raise InputError('The stages need different file names, since each names a work folder.')
    if 'labels' in _target(configs[0]):
        raise InputError(f'{stages[0]} needs pseudo-labels, so it cannot come first. Start with the warm-up.')
    checkpoint = None
    for number, (path, config) in enumerate(zip(stages, configs, strict=True), 1):
        folder = Path(work_dir) / Path(path).stem
        if is_main_process():
            print(f'Stage {number} of {len(stages)}: {folder}', flush=True)
        if 'labels' in _target(config):
            _target(config)['labels'] = str(folder / 'pseudo_labels')
            label_target(config, str(checkpoint), overwrite=not last_checkpoint(folder))
        scores = _run_stage(config, folder, checkpoint, launcher)
        if is_main_process():
            print('  done.', *(f'{name}: {score:.2f}' for name, score in scores.items() if 'mIoU' in name), flush=True)
        checkpoint = last_checkpoint(folder)
        if checkpoint is None:
            raise InputError(f'{path} saved no checkpoint; its checkpoint hook needs save_last=True.')
    assert checkpoint is not None
    return checkpoint
