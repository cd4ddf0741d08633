"""Bringing what an earlier release stored up to date, as it is read.

Format 1 recorded nothing of what a run learned from, and only part of a derived folder's recipe. Formats 1 and 2 list
no digests of checkpoints, translations or pseudo-labels. What was not recorded becomes None.
"""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config

from ..errors import InputError
from .cache import file_digests

FORMAT = 3
RETIRED_HOOKS = ('EarlyFinish',)
RETIRED_SETTINGS = (
    *('finish_early', 'layout', 'use_target', 'umt', 'adversarial', 'calibration', 'channels_last', 'rare_classes'),
    *('soft', 'regress', 'voting', 'joint_batch', 'class_mix', 'sharpen', 'dice', 'teacher_stats'),
)


def migrate_config(config: Any) -> None:
    """Drop the parts that no longer exist, and turn a teacher-student model's old arguments into terms and refiners."""
    model = config.get('model')
    if not isinstance(model, dict) or model.get('type') not in ('UnbiasedMeanTeacher', 'MomentumSegmentor'):
        return
    if hooks := config.get('custom_hooks'):
        hooks[:] = [hook for hook in hooks if hook.get('type') not in RETIRED_HOOKS]
    if model.pop('bfloat16', False):
        config['train_cfg'].setdefault('amp', 'bfloat16')
    self_training, refiners = model.get('self_training') or {}, []
    self_training.pop('layout', None)
    if (foundation := model.pop('foundation', None)) is not None and 'segmentor' in model:
        refiners.append(dict(foundation, type='FoundationProbe'))
    if self_training.pop('sharpen', False):
        refiners.append(dict(type='Sharpen'))
    if refiners:
        model['labeller'] = dict(refiners=refiners)
    if dice := model.pop('dice', 0):
        model['terms'] = [dict(type='SupervisedLoss', dice=dice)]


def migrate_manifest(manifest: dict[str, Any], path: Path) -> dict[str, Any]:
    """The contents of the `.mmda.json` at `path`."""
    if 'files' in manifest:  # format 2 has None for whatever lies where a killed command was writing
        return {**manifest, 'files': {name: digest for name, digest in manifest['files'].items() if digest}}
    if not manifest.keys() >= {'recipe', 'inputs', 'complete'}:
        raise InputError(f'{path} is damaged. Name another folder, or move this one away.')
    recipe = manifest['recipe']
    if manifest['format'] == 1 and 'network' in recipe:
        recipe = {'model config': None, 'test pipeline': None, **recipe}
    elif manifest['format'] == 1 and recipe.get('method') != 'cyclegan':
        recipe = {'reference domain': None, **recipe}
    # A finished folder's manifest was written last, so a newer file may have been changed.
    files = {name: path.parent / name for name in manifest['inputs']}
    ours = [name for name, file in files.items() if file.is_file() and file.stat().st_mtime <= path.stat().st_mtime]
    digests = file_digests([str(files[name]) for name in ours])
    return dict(manifest, command='derive', recipe=recipe, files=dict(zip(ours, digests, strict=True)))


def migrate_run_record(record: dict[str, Any]) -> dict[str, Any] | None:
    """The contents of a run.json, or None if it is not ours.

    `unlisted` says which kinds of file its manifest does not list yet. `version` is None for format 1, whose
    checkpoints have counted no pseudo-labels, or only since resuming.
    """
    if not isinstance(record['request'], dict) or not record.keys() & {'planned', 'written'}:
        return None
    for name in ('target', 'target_val', 'target_labels'):  # each was once a single path
        if isinstance(path := record['request'].get(name), str):
            record['request'][name] = [path]
    for name in RETIRED_SETTINGS:
        record['request'].get('settings', {}).pop(name, None)
    for part in (record.get('planned'), record.get('snapshot')):
        migrate_config((part or {}).get('config') or {})
    if 'written' in record:
        record.update(version=None, planned=dict(digests=record['written']), snapshot=None, changes=[], finished=True)
    unlisted = {1: ['checkpoints', 'results'], 2: ['checkpoints']}.get(record.get('format', 1), [])
    return {'target_val': None, **record, 'unlisted': unlisted}


def migrate_stage_record(record: dict[str, Any]) -> dict[str, Any]:
    """The contents of a stage.json, with `unlisted` as for a run."""
    migrate_config((record.get('snapshot') or {}).get('config') or {})
    unlisted = ['checkpoints'] if record.get('format', 1) < 3 else []
    return {'snapshot': None, 'changes': [], **record, 'unlisted': unlisted}


def has_fingerprint(record: Mapping, config: Config, load_from: str | None, recipe: dict, inputs: dict) -> bool:
    """Whether a stage of format 1 was trained with this config, and with pseudo-labels of this recipe and inputs."""
    dataset = config.train_dataloader.dataset.to_dict()
    (dataset.get('target') or {}).pop('labels', None)
    decisive = [
        [*map(config.get, ('model', 'optim_wrapper', 'param_scheduler', 'custom_hooks', 'randomness')), load_from],
        dataset,
        config.train_dataloader.get('batch_size'),
        config.train_cfg.max_iters,
        [{key: recipe[key] for key in ('sha256', 'network')}, inputs] if recipe else None,
    ]
    return record.get('fingerprint') == hashlib.sha256(repr(decisive).encode()).hexdigest()


def migrated_reading(reading: dict[str, Any]) -> dict[str, Any]:
    """A reading of the health guard."""
    return {key: value for key, value in reading.items() if key != 'second_opinion'}


def migrate_state_dict(state_dict: dict[str, Any], own: dict[str, Any], prefix: str) -> None:
    """Give the parts of a teacher-student checkpoint today's names, and drop those that no longer exist."""
    for key in [key for key in state_dict if key.startswith((f'{prefix}foundation.', f'{prefix}self_training.prior.'))]:
        value, renamed = state_dict.pop(key), f'{prefix}labeller.{key.removeprefix(prefix)}'
        if renamed in own:
            state_dict[renamed] = value
    state_dict.setdefault(f'{prefix}pseudo_counts', own[f'{prefix}pseudo_counts'])  # format 1 has none


def stored_trust(checkpoint: dict) -> float:
    """The weight that the health guard has left the pseudo-labels. Format 1 has it in the guard's readings alone."""
    saved = checkpoint.get('target_weight') or (checkpoint.get('health', {}).get('readings') or [{}])[-1]
    return saved.get('trust', 1.0)


def without_amp_wrapper(config: dict[str, Any], user_entries: dict[str, Any]) -> dict[str, Any]:
    """A run's config without the optimizer wrapper that `--amp` gave it in format 1."""
    wrapper, own = config['optim_wrapper'], user_entries.get('optim_wrapper') or {}
    if wrapper.get('type') != 'AmpOptimWrapper' or own.get('type') == 'AmpOptimWrapper':
        return config
    kept = {key: value for key, value in wrapper.items() if key != 'loss_scale'}
    return dict(config, optim_wrapper=dict(kept, type='OptimWrapper'))
