"""Showing progress, and keeping other libraries' chatter off the terminal."""

import contextlib
import io
import logging
from collections.abc import Iterable, Iterator
from typing import TypeVar

from mmengine.dist import is_main_process
from mmengine.logging import MMLogger
from rich.console import Console
from rich.progress import track

Item = TypeVar('Item')


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """A block that prints and logs nothing: pycocotools, mmengine's loaders and the metrics all report as they go."""
    MMLogger.get_current_instance()  # made first, or it would keep the redirected stream
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(level)


def progress(items: Iterable[Item], doing: str, total: int | None = None) -> Iterable[Item]:
    """The items, with a bar on rank 0's terminal that goes when they are done."""
    console = Console(stderr=True)
    return (
        track(items, doing, total, console=console, transient=True)
        if console.is_terminal and is_main_process()
        else items
    )
