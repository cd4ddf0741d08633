"""Opening checkpoints, and the configs in them, without running any code that they hold."""

import ast
import hashlib
import os
import pickle
from pathlib import Path
from typing import Any

import torch
from mmengine.config import ConfigDict
from mmengine.runner import CheckpointLoader

from ..data.migrate import migrate_config
from ..data.owned import file_digest
from ..errors import InputError
from .compat import downloads_checked_too
from .weights import with_both_networks


def load_checkpoint(path: str | Path) -> dict:
    """A checkpoint's contents, always with a 'state_dict' and a 'meta'."""
    try:
        with downloads_checked_too():
            checkpoint = CheckpointLoader.load_checkpoint(str(path), map_location='cpu', logger='silent')
    except pickle.UnpicklingError as error:
        detail = next((line.strip() for line in str(error).splitlines() if 'Unsupported' in line), str(error)[:200])
        raise InputError(
            f'{path} is refused: it is no checkpoint, or holds objects that could run code when loaded. '
            f'{detail.split(" Please")[0]}'
        ) from error
    except (OSError, EOFError, RuntimeError, KeyError, IndexError) as error:
        raise InputError(f'{path} cannot be read as a checkpoint: {error}') from error
    if not isinstance(checkpoint, dict):
        raise InputError(f'{path} is not a checkpoint: it holds a {type(checkpoint).__name__}.')
    if 'state_dict' not in checkpoint:
        return dict(state_dict=checkpoint, meta={})
    return with_both_networks({'meta': {}, **checkpoint})


def checkpoint_digest(path: str | None) -> str | None:
    """The file's SHA-256; for a URL, that of the weights behind it."""
    if path is None:
        return None
    if os.path.isfile(os.path.expanduser(path)):
        return file_digest(os.path.expanduser(path))
    digest = hashlib.sha256()
    for weight in filter(torch.is_tensor, load_checkpoint(path)['state_dict'].values()):
        digest.update(weight.detach().double().numpy().tobytes())
    return digest.hexdigest()


def _literal(node: ast.expr) -> Any:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == 'dict':
        return {**(_literal(node.args[0]) if node.args else {}), **{kw.arg: _literal(kw.value) for kw in node.keywords}}
    if isinstance(node, ast.Dict):
        return {_literal(key): _literal(value) for key, value in zip(node.keys, node.values, strict=True) if key}
    if isinstance(node, ast.List):
        return [_literal(item) for item in node.elts]
    if isinstance(node, ast.Tuple):
        return tuple(_literal(item) for item in node.elts)
    if isinstance(node, ast.Name) and node.id in ('inf', 'nan'):
        return float(node.id)
    return ast.literal_eval(node)


def stored_config(checkpoint: dict, path: str | Path) -> ConfigDict:
    """The config that a checkpoint was trained with, read as data: `Config.fromstring` would run it."""
    try:
        statements: Any = ast.parse(checkpoint['meta']['cfg']).body
        config = ConfigDict({line.targets[0].id: _literal(line.value) for line in statements})
    except (KeyError, AttributeError, SyntaxError, ValueError, TypeError) as error:
        raise InputError(f'{path} holds no config made of plain values, as `mim train` saves.') from error
    migrate_config(config)
    return config
