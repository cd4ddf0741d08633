"""Keeping other libraries' chatter off the terminal."""

import contextlib
import io
import logging
from collections.abc import Iterator

from mmengine.logging import MMLogger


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
