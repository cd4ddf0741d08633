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
