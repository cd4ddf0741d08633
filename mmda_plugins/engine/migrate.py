"""Bringing what an earlier release stored up to date, as it is read."""

from typing import Any

RETIRED_HOOKS = ('EarlyFinish',)
RETIRED_SETTINGS = ('finish_early',)


def without_retired_hooks(hooks: list[dict]) -> list[dict]:
    return [hook for hook in hooks if hook.get('type') not in RETIRED_HOOKS]


def migrate_run_record(record: dict[str, Any]) -> None:
    """Take the hooks and settings that no longer exist out of the contents of a run.json."""
    for name in RETIRED_SETTINGS:
        record['request'].get('settings', {}).pop(name, None)
    for part in (record.get('planned'), record.get('snapshot')):
        if config := (part or {}).get('config'):
            config['custom_hooks'] = without_retired_hooks(config['custom_hooks'])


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


def migrate_model_config(model: dict[str, Any]) -> None:
    """Turn the arguments that formats 1 and 2 gave a teacher-student model into terms and refiners."""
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
