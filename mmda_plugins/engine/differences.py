"""Comparing configs, and carrying changes over. An earlier config may have been through JSON, which has no tuples."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from ..data.walk import kind, nested
from ..errors import InputError

ABSENT: Any = type('Absent', (), dict(__repr__=lambda self: 'unset'))()


def as_json(value: Any) -> Any:
    return json.loads(json.dumps(value, default=repr))


def same(one: Any, other: Any) -> bool:
    return one is other if one is ABSENT or other is ABSENT else as_json(one) == as_json(other)


def _parts(old: Any, new: Any) -> list[tuple[Any, Any, Any]] | None:
    """Each key or index with both values' items there; None unless they are alike enough to be taken apart."""
    if isinstance(old, dict) and isinstance(new, dict):
        keys = {str(key): key for key in (*old, *new)}
        before, after = ({str(key): item for key, item in value.items()} for value in (old, new))
        return [(key, before.get(name, ABSENT), after.get(name, ABSENT)) for name, key in keys.items()]
    if isinstance(old, list | tuple) and isinstance(new, list | tuple) and len(old) == len(new):
        whole = not any(isinstance(item, dict) for item in (*old, *new))  # such as a size or a mean
        return None if whole else [(index, old[index], new[index]) for index in range(len(old))]
    return None


def differences(old: Any, new: Any, path: str = '') -> Iterator[tuple[str, Any, Any]]:
    """Each entry that differs: its dotted path, and its two values, either of which may be `ABSENT`."""
    if same(old, new):
        return
    if (parts := _parts(old, new)) is None:
        yield path, old, new
    for key, before, after in parts or ():
        yield from differences(before, after, f'{path}.{key}' if path else str(key))


def _index_in(own: Sequence, old: Sequence, index: int) -> int | None:
    """Where the item `old[index]` is in a list to which others may have been added, going by its type."""
    own_types, old_types = ([kind(item) if isinstance(item, dict) else '' for item in items] for items in (own, old))
    if own_types == old_types:
        return index
    wanted = old_types[index]
    return own_types.index(wanted) if own_types.count(wanted) == old_types.count(wanted) == 1 else None


def with_changes(own: Any, old: Any, new: Any, path: str = '') -> Any:
    """The config `own`, with each entry set that differs between `old` and `new`.

    Raises:
        InputError: naming an entry that `own` has no place for, or whose replacement would undo an edit inside it.
    """
    if same(old, new) or same(own, new):
        return own
    parts = _parts(old, new)
    if same(own, old) or parts is None and not list(nested(own)):
        return new
    if parts and isinstance(own, dict) and isinstance(new, dict):
        changed = dict(own)
        for key, before, after in parts:
            changed[key] = with_changes(own.get(key, ABSENT), before, after, f'{path}.{key}' if path else str(key))
        return {key: item for key, item in changed.items() if item is not ABSENT}
    if parts and isinstance(own, list | tuple) and not isinstance(new, dict):
        items = list(own)
        for key, before, after in parts:
            if (index := _index_in(own, old, key)) is not None:
                items[index] = with_changes(own[index], before, after, f'{path}.{index}')
            elif not same(before, after):
                break
        else:
            return type(own)(items)
    raise InputError(f'{path} is not as this command would have planned it')


def _is_numeric(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return len(value) <= 8 and all(map(_is_numeric, value))
    return value is None or value is ABSENT or isinstance(value, int | float)


def in_words(path: str, old: Any, new: Any) -> str:
    """For a report that people pass on, so text, which may be a key or a path, is not quoted."""
    if path.endswith('.type') or _is_numeric(old) and _is_numeric(new):
        return f'{path} went from {old} to {new}'
    return f'{path} was {"added" if old is ABSENT else "removed" if new is ABSENT else "changed"}'
