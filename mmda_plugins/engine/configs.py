"""Reading configs as the toolboxes' own scripts do, and writing ones that people can read."""

import math
import os
import sys
from collections.abc import Mapping
from keyword import iskeyword
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.registry import init_default_scope

from ..data.migrate import migrate_config
from ..errors import InputError

WIDTH = 120


class Code(str):
    """Python source to be written as it stands, where a plain `str` would be quoted."""


def _reason(error: BaseException) -> str:
    while isinstance(error, ImportError) and error.__context__:  # mmengine wraps that of custom_imports twice
        error = error.__context__
    if isinstance(error, ModuleNotFoundError):
        return f'{error}. Install it, run from the folder that holds it, or add that folder to PYTHONPATH.'
    error = error.__cause__ or error
    if isinstance(error, SyntaxError):  # its file name is that of mmengine's temporary copy, if any
        return f'{error.msg}, in line {error.lineno} of it or of a file that it loads: {(error.text or "").strip()}'
    return f'{type(error).__name__}: {error}'


def allow_local_imports() -> None:
    """Let `custom_imports` find modules in the current folder, as under `python -m`, but behind what is installed."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())


def load_config(path: str | Path, options: Mapping[str, Any] | None = None) -> Config:
    """The config with `--cfg-options` merged in, its custom imports done and its toolbox made the default scope."""
    if not Path(path).is_file():
        raise InputError(f'{path} is not a file.')
    allow_local_imports()
    try:
        config = Config.fromfile(str(path))
    except Exception as error:  # a config is a program, and may raise anything
        raise InputError(f'{path} cannot be read: {_reason(error)}') from error
    try:
        config.merge_from_dict(dict(options or {}))
    except (KeyError, TypeError, IndexError) as error:
        raise InputError(f'--cfg-options does not fit {path}: {error}') from error
    migrate_config(config)
    if config.get('default_scope'):
        init_default_scope(config.default_scope)
    return config


def _text(value: str) -> str:
    # mmengine substitutes {{...}} in a config's source before it is parsed, even inside quotes.
    return repr(value).replace('{{', '{\\x7b').replace('_base_', '\\x5fbase_')


def source_of(value: Any, indent: int = 0, used: int = 0) -> str:
    """Python source for a config value, on one line if it fits after `used` columns."""
    if isinstance(value, Code):
        return str(value)
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, Mapping):
        named = all(
            isinstance(key, str) and key.isascii() and key.isidentifier() and not iskeyword(key) for key in value
        )
        opening, closing = ('dict(', ')') if named else ('{', '}')
        items = [(f'{key}=' if named else f'{source_of(key)}: ', item) for key, item in value.items()]
    elif isinstance(value, list | tuple):
        opening, closing = '[]' if isinstance(value, list) else ('(', ',)' if len(value) == 1 else ')')
        items = [('', item) for item in value]
    elif value is None or isinstance(value, int | float | range):
        return f"float('{value}')" if isinstance(value, float) and not math.isfinite(value) else repr(value)
    else:
        raise InputError(f'A config cannot hold {value!r}: only plain values can be written.')
    inner = indent + 4
    parts = [label + source_of(item, inner, inner + len(label)) for label, item in items]
    line = opening + ', '.join(parts) + closing
    if '\n' not in line and used + len(line) < WIDTH:
        return line
    lines: list[str] = []
    for part, (_, item) in zip(parts, items, strict=True):
        joins = lines and not isinstance(item, Mapping) and '\n' not in part + lines[-1] and not lines[-1].endswith(')')
        if joins and inner + len(lines[-1]) + len(part) + 4 < WIDTH:
            lines[-1] += f', {part}'
        else:
            lines.append(part)
    return opening + ','.join(f'\n{" " * inner}{text}' for text in lines) + closing


def config_text(entries: Mapping[str, Any], comment: str = '') -> str:
    lines = [f'# {line}' for line in comment.splitlines()]
    return (
        '\n'.join(lines + [f'{name} = {source_of(value, 0, len(name) + 3)}' for name, value in entries.items()]) + '\n'
    )
