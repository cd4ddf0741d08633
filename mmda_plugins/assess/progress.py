"""The only thing that this package prints: a progress bar, on a terminal."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import track

Item = TypeVar('Item')


def progress(items: Sequence[Item], doing: str) -> Iterable[Item]:
    console = Console(stderr=True)
    return track(items, doing, console=console, transient=True) if console.is_terminal else items
