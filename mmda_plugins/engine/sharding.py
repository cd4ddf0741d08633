"""Sharing work on files between the ranks of a launcher. In a single process it is simply done."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from mmengine.dist import barrier, broadcast_object_list, get_dist_info, is_main_process
from rich.progress import track

from ..data.derived import DerivedFolder


@contextlib.contextmanager
def main_rank_first() -> Iterator[None]:
    """Let rank 0 run the block and fill the caches before the others do."""
    if not is_main_process():
        barrier()
    yield
    if is_main_process():
        barrier()


def fill_folder(
    path: str | Path,
    recipe: dict,
    inputs: Mapping[str, str],
    write: Callable[[list[str]], Iterator[str]],
    doing: str,
    overwrite: bool = False,
    notes: dict | None = None,
) -> None:
    """Have `write` make this rank's share of the files that are still missing; it yields each name when done."""
    rank, world_size = get_dist_info()
    folder = DerivedFolder(path)
    todo = [folder.begin(recipe, inputs, overwrite, notes) if rank == 0 else []]
    broadcast_object_list(todo)
    own = todo[0][rank::world_size]
    for _ in track(write(own), f'{doing} {len(todo[0])} of {len(inputs)} images', total=len(own), disable=rank > 0):
        pass
    barrier()
    if rank == 0:
        folder.finish()
    barrier()
