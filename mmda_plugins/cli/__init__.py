"""The `mmda` command: arguments in, one call out. Nothing heavy is imported until a command needs it."""

import atexit
import contextlib
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any, TextIO

from ..errors import without_credentials
from .arguments import build_parser
from .failures import explain


class _WithoutCredentials:
    """A stream that shows no URL's password, whoever prints it. mmengine names each checkpoint that it loads."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(without_credentials(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _collect_less_often() -> None:
    """Python would go through all of torch's objects several times while importing, and at exit: over a second."""
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    atexit.register(gc.freeze)


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # the process is ours
        _collect_less_often()
    with (
        contextlib.redirect_stdout(_WithoutCredentials(sys.stdout)),
        contextlib.redirect_stderr(_WithoutCredentials(sys.stderr)),
    ):
        return _run(sys.argv[1:] if argv is None else argv)


def _run(argv: Sequence[str]) -> int:
    args = build_parser().parse_args(argv)
    args.argv = argv
    with warnings.catch_warnings():
        warnings.filterwarnings('ignore', module=r'(mm(engine|cv|det|seg|agic)|torch|timm|diffusers|pkg_resources)\b')
        try:
            return args.run(args) or 0
        except Exception as error:
            if os.environ.get('MMDA_TRACEBACK') or (message := explain(error)) is None:
                raise
            print(f'mmda {args.command}: {message}', file=sys.stderr)
        except KeyboardInterrupt:
            print(f'mmda {args.command}: interrupted. What was saved is kept.', file=sys.stderr)
            return 130
    return 1
