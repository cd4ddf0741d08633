"""The `mmda` command: arguments in, one call out. Nothing heavy is imported until a command needs it."""

import sys
import warnings
from collections.abc import Sequence

from ..errors import InputError
from .arguments import build_parser

TOOLBOXES = ('torch', 'torchvision', 'mmcv', 'mmengine', 'mmdet', 'mmseg', 'mmagic', 'cv2', 'numpy')


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    args = build_parser().parse_args(argv)
    args.argv = argv
    with warnings.catch_warnings():
        warnings.filterwarnings('ignore', module=r'(mm(engine|cv|det|seg|agic)|torch|timm|diffusers|pkg_resources)\b')
        try:
            return args.run(args) or 0
        except (InputError, FloatingPointError, OSError) as error:
            print(f'mmda {args.command}: {error}', file=sys.stderr)
        except ImportError as error:
            if (error.name or '').partition('.')[0] not in TOOLBOXES:
                raise
            print(f'mmda {args.command}: {error}. Run `mmda doctor` for the fix.', file=sys.stderr)
        except KeyboardInterrupt:
            print(f'mmda {args.command}: interrupted. What was saved is kept.', file=sys.stderr)
            return 130
    return 1
