"""Opening mmengine's checkpoints with torch's `weights_only` left on."""

import ast
import contextlib
import hashlib
import importlib
import os
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import ConfigDict
from mmengine.logging import HistoryBuffer
from mmengine.runner import CheckpointLoader

from ..data.migrate import migrate_config
from ..data.owned import file_digest
from ..errors import InputError
from .downloads import load_from_url
from .weights import with_both_networks


def _history_statistic(owner: object, name: str) -> Any:
    """Stands in for `getattr`, which mmengine pickles, and which would let a file reach any function."""
    if owner is not HistoryBuffer or name not in ('min', 'max', 'current', 'mean'):
        raise pickle.UnpicklingError(f'The checkpoint asks for the attribute {name!r} of {owner!r}; refused.')
    return getattr(HistoryBuffer, name)


def load_from_local(path: str, map_location: Any = None) -> Any:
    """As stock mmengine's loader. That of the onedl fork tries a refused file again, with the check off."""
    return torch.load(os.path.expanduser(path), map_location=map_location)


@contextlib.contextmanager
def downloads_checked_too() -> Iterator[None]:
    """For zoo names such as torchvision://, torch.hub turns `weights_only` off. The user's own switch stands."""
    switch = 'TORCH_FORCE_WEIGHTS_ONLY_LOAD'
    if torch.__version__ < '2.6' or switch in os.environ or 'TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD' in os.environ:
        yield
        return
    os.environ[switch] = '1'
    try:
        yield
    finally:
        del os.environ[switch]


def allow_mmengine_checkpoints() -> None:
    """Register our loaders, and allow-list the harmless types that mmengine saves. Before torch 2.6 none is checked."""
    CheckpointLoader.register_scheme(('http://', 'https://'), load_from_url, force=True)
    if torch.__version__ < '2.6':
        return
    CheckpointLoader.register_scheme('', load_from_local, force=True)
    arrays = importlib.import_module('numpy._core.multiarray' if np.__version__ >= '2' else 'numpy.core.multiarray')
    torch.serialization.add_safe_globals(
        [
            HistoryBuffer,
            (_history_statistic, 'builtins.getattr'),
            bytes,
            np.ndarray,
            np.dtype,
            *{type(np.dtype(code)) for code in '?bBhHiIlLqQefdU'},
            # A file names these after the numpy that wrote it.
            *(
                (getattr(arrays, name), f'numpy.{core}.multiarray.{name}')
                for name in ('_reconstruct', 'scalar')
                for core in ('core', '_core')
            ),
        ]
    )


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
