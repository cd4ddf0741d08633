"""Sharing work on files between the ranks of a launcher. In a single process it is simply done."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from mmengine.dist import barrier, broadcast_object_list, get_dist_info, is_main_process

from ..data.derived import derived_folder, plan_files
from ..data.owned import locked
from ..data.terminal import progress
from ..errors import InputError

T = TypeVar('T')


def _share(result: Any = None, error: Exception | None = None) -> Any:
    """Hand rank 0's result to every rank, or raise its error on all, so that none is left waiting."""
    sent = [result, None if error is None else str(error)]
    broadcast_object_list(sent)
    if sent[1] is not None:
        raise error or InputError(sent[1])
    return sent[0]


def on_main_rank(function: Callable[..., T], *args: Any) -> T:
    """Call `function` on rank 0 alone. Every rank waits, and gets what it returned or its `InputError`."""
    try:
        result = function(*args) if is_main_process() else None
    except (InputError, OSError) as error:
        return _share(error=error)
    return _share(result)


@contextlib.contextmanager
def main_rank_first() -> Iterator[None]:
    """Let rank 0 run the block and fill the caches before the others do."""
    if not is_main_process():
        _share()
        yield
        return
    try:
        yield
    except (InputError, OSError) as error:
        _share(error=error)
    _share()


def lock_for_all(stack: contextlib.ExitStack, folder: Path) -> None:
    """Have rank 0 hold the folder's lock, on behalf of every rank, until `stack` closes."""
    on_main_rank(stack.enter_context, locked(folder))


def fill_folder(
    path: str | Path,
    recipe: dict,
    inputs: Mapping[str, str],
    write: Callable[[list[str]], Iterator[str]],
    doing: str,
    overwrite: bool = False,
    notes: dict | None = None,
    trust_unknown: bool = False,
) -> None:
    """Have `write` make this rank's share of the files that are still missing; it yields each name when done."""
    rank, world_size = get_dist_info()

    def begin(stack: contextlib.ExitStack) -> list[str]:
        stack.enter_context(locked(Path(path)))
        folder = derived_folder(path)
        todo = plan_files(folder, recipe, inputs, overwrite, trust_unknown)
        if todo or not folder.complete:
            folder.notes = notes or {}
            stack.enter_context(folder.writing('*'))
        return todo

    with contextlib.ExitStack() as stack:
        todo = on_main_rank(begin, stack)
        own = todo[rank::world_size]
        if is_main_process():
            print(f'{doing} {len(todo)} of {len(inputs)} images', flush=True)
        for _ in progress(write(own), doing, len(own)):
            pass
        barrier()
    barrier()  # rank 0 has written the manifest
