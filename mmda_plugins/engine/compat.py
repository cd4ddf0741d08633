"""Every change that this package makes to torch, mmengine or a toolbox for the whole process.

On importing `mmda_plugins.det` or `mmda_plugins.seg`:
- torch's `weights_only` loading accepts the harmless types that mmengine saves;
- mmengine loads local checkpoints with that check left on;
- it caches http(s) checkpoints by their whole URL, and loads them with the check on;
- it loads `hf://owner/model` from Hugging Face.

On importing `mmda_plugins.det`, SSD can also predict. While a command runs, downloads from a model zoo are checked too.
"""

import contextlib
import functools
import importlib
import os
import pickle
from collections.abc import Callable, Iterator

import numpy as np
import torch
from mmengine.logging import HistoryBuffer
from mmengine.runner.checkpoint import CheckpointLoader

from .downloads import load_from_url
from .pretrained import load_from_hub


def _history_statistic(owner: object, name: str) -> Callable:
    """Stands in for `getattr`, which mmengine pickles, and which would let a file reach any function."""
    if owner is not HistoryBuffer or name not in ('min', 'max', 'current', 'mean'):
        raise pickle.UnpicklingError(f'The checkpoint asks for the attribute {name!r} of {owner!r}; refused.')
    return getattr(HistoryBuffer, name)


def load_from_local(path: str, map_location: str | None = None) -> object:
    """As mmengine's loader. That of the onedl fork tries a refused file again, with the check off."""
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


def patch_checkpoint_loading() -> None:
    """Register our loaders, and allow-list the harmless types that mmengine saves. Before torch 2.6 none is checked."""
    CheckpointLoader.register_scheme(('http://', 'https://'), load_from_url, force=True)
    CheckpointLoader.register_scheme('hf://', load_from_hub, force=True)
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


def patch_ssd(ssd_head: type) -> None:
    """mmdet 3.3.0 cannot predict with SSD: it reads the head's `loss_cls`, which SSD never sets. It becomes None."""
    # A plain class attribute would hide the loss that a subclass does set, which torch keeps in `_modules`.
    loss_cls = functools.cached_property(lambda head: head._modules.get('loss_cls'))
    loss_cls.__set_name__(ssd_head, 'loss_cls')
    ssd_head.loss_cls = loss_cls  # type: ignore[attr-defined]
