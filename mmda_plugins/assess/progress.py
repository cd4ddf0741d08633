"""The only thing that this package prints: a progress bar, on a terminal."""

import contextlib
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from mmengine.logging import MMLogger
from rich.console import Console
from rich.progress import track

Item = TypeVar('Item')


def progress(items: Sequence[Item], doing: str) -> Iterable[Item]:
    console = Console(stderr=True)
    return track(items, doing, console=console, transient=True) if console.is_terminal else items


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Without the tables and timings that pycocotools and the toolboxes' metrics print."""
    logger = MMLogger.get_current_instance()  # made first, or it would keep the redirected stream
    disabled, logger.disabled = logger.disabled, True
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logger.disabled = disabled
