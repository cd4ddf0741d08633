"""What `compare`, `predict` and `pick` begin with: their checkpoints, and the folder that they write to."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ..data.owned import OwnedFolder, lies_in, locked
from ..engine.provenance import trained_on as trained_on
from ..errors import InputError

PathLike = str | os.PathLike


def location(path: PathLike) -> str:
    """An absolute path, or a URL as it is."""
    text = os.fspath(path)
    return text if '://' in text else os.path.abspath(os.path.expanduser(text))


def locations(paths: PathLike | Sequence[PathLike] | None) -> list[str]:
    return [location(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths or ())]


@contextlib.contextmanager
def claimed(path: PathLike, outputs: Sequence[str], inputs: Iterable[str], overwrite: bool) -> Iterator[OwnedFolder]:
    """Lock a folder, and refuse it unless `outputs` can be written there with no loss. Nothing is removed yet."""
    folder, inputs = Path(location(path)), list(inputs)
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
