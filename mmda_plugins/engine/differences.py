"""Comparing and merging configs. An earlier config may have been through JSON, which has no tuples."""

import json
from collections.abc import Iterator
from typing import Any

ABSENT: Any = type('Absent', (), dict(__repr__=lambda self: 'unset'))()


def as_json(value: Any) -> Any:
    return json.loads(json.dumps(value, default=repr))


def same(one: Any, other: Any) -> bool:
    return one is other if one is ABSENT or other is ABSENT else as_json(one) == as_json(other)


def _parts(*values: Any) -> list[tuple[Any, ...]] | None:
    """Each key or index with every value's item there; None unless the values are alike enough to be taken apart."""
    if all(isinstance(value, dict) for value in values):
        keys = {str(key): key for value in values for key in value}
        by_name = [{str(key): item for key, item in value.items()} for value in values]
        return [(key, *(value.get(name, ABSENT) for value in by_name)) for name, key in keys.items()]
    if all(isinstance(value, list | tuple) for value in values) and len({len(value) for value in values}) == 1:
        whole = not any(isinstance(item, dict) for value in values for item in value)  # such as a size or a mean
        return None if whole else [(index, *items) for index, items in enumerate(zip(*values, strict=True))]
    return None


def differences(old: Any, new: Any, path: str = '') -> Iterator[tuple[str, Any, Any]]:
    """Each entry that differs: its dotted path, and its two values, either of which may be `ABSENT`."""
    if same(old, new):
        return
    if (parts := _parts(old, new)) is None:
        yield path, old, new
    for key, before, after in parts or ():
        yield from differences(before, after, f'{path}.{key}' if path else str(key))


def merged(base: Any, edited: Any, fresh: Any) -> Any:
    """`base` with the changes of both `edited` and `fresh`. Where both changed one entry, `fresh` wins."""
    if same(base, edited):
        return fresh
    if same(base, fresh):
        return edited
    if (parts := _parts(base, edited, fresh)) is None:
        return fresh
    items = {key: merged(*values) for key, *values in parts}
    if isinstance(fresh, dict):
        return {key: item for key, item in items.items() if item is not ABSENT}
    return type(fresh)(items.values())


def _is_numeric(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return len(value) <= 8 and all(map(_is_numeric, value))
    return value is None or value is ABSENT or isinstance(value, int | float)


def in_words(path: str, old: Any, new: Any) -> str:
    """For a report that people pass on, so text, which may be a key or a path, is not quoted."""
    if path.endswith('.type') or _is_numeric(old) and _is_numeric(new):
        return f'{path} went from {old} to {new}'
    return f'{path} was {"added" if old is ABSENT else "removed" if new is ABSENT else "changed"}'
