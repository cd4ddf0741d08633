"""Filling a derived folder, in one process or split over the ranks of a launcher."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from mmengine.dist import barrier, broadcast_object_list, get_dist_info
from rich.progress import track

from ..data.derived import DerivedFolder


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
