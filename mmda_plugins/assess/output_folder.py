"""The folder that `compare`, `predict` or `pick` writes to."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ..data.owned import OwnedFolder, locked
from ..data.paths import PathLike, absolute, lies_in
from ..errors import InputError


@contextlib.contextmanager
def claimed(path: PathLike, outputs: Sequence[str], inputs: Iterable[str], overwrite: bool) -> Iterator[OwnedFolder]:
    """Lock a folder, and refuse it unless `outputs` can be written there with no loss. Nothing is removed yet."""
    folder, inputs = Path(absolute(path)), list(inputs)
    if folder.exists() and not folder.is_dir():
        raise InputError(f'{folder} is a file; the results need a folder.')
    if any(os.path.realpath(given) == os.path.realpath(folder) for given in inputs):
        raise InputError(f'{folder} is an input. Name another folder for the results.')
    with locked(folder):
        owned = OwnedFolder(folder)
        owned.refuse_inputs(inputs, *outputs)
        owned.refuse_foreign(*outputs)
        if any(not any(lies_in(folder / name, folder / output) for output in outputs) for name in owned.files):
            raise InputError(f'{folder} holds the results of another mmda command. Name another folder.')
        if not overwrite and any((folder / name).exists() for name in owned.files):
            raise InputError(f'{folder} holds earlier results. Name another folder, or pass --overwrite.')
        yield owned


@contextlib.contextmanager
def replacing(owned: OwnedFolder, outputs: Sequence[str]) -> Iterator[None]:
    """Write `outputs` in place of earlier ones. If that fails, no part of them is left to be taken for the whole."""
    owned.refuse_foreign(*outputs)  # they may have been edited while the model ran
    owned.remove()
    try:
        with owned.writing(*outputs):
            yield
    except BaseException:
        owned.remove()
        raise
