"""The `mmda` command: arguments in, one call out. Nothing heavy is imported until a command needs it."""

import os
import sys
import warnings
from collections.abc import Sequence

from .arguments import build_parser
from .failures import explain


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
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
