"""Telling a user's mistake or a broken environment, which get one message, from a bug, which keeps its traceback."""

import pickle
import re
import traceback
from collections.abc import Iterator

from ..errors import InputError, machine_problem

TOOLBOXES = ('torch', 'torchvision', 'mmcv', 'mmengine', 'mmdet', 'mmseg', 'mmagic', 'cv2', 'numpy')
OURS = __name__.partition('.')[0]


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__context__ if isinstance(error, ImportError) else error.__cause__


def _modules(error: BaseException) -> list[tuple[str, bool]]:
    """Each frame's package, outermost first, and whether that frame was importing it."""
    return [
        (frame.f_globals.get('__name__', '').partition('.')[0], frame.f_code.co_name == '<module>')
        for frame, _ in traceback.walk_tb(error.__traceback__)
    ]


def _broken_import(error: BaseException) -> str | None:
    """The toolbox, or other package that we need, whose import failed."""
    frames = _modules(error)
    if importing := [package for package, at_import in frames if at_import and package in TOOLBOXES]:
        return importing[0]
    missing = (error.name or '').partition('.')[0] if isinstance(error, ImportError) else ''
    ours_asked = bool(frames) and frames[-1][0] == OURS
    return missing if missing in TOOLBOXES or ours_asked and missing not in ('', OURS) else None


def explain(error: Exception) -> str | None:
    """A message for an error that is no bug of ours, or None."""
    for cause in _chain(error):
        if package := _broken_import(cause):
            detail = ' '.join(str(cause).split()).rstrip('.')
            return f'{package} cannot be imported ({type(cause).__name__}: {detail}). Run `mmda doctor` for the fix.'
    if problem := machine_problem(error):
        return problem
    if isinstance(error, InputError | FloatingPointError | OSError):
        return str(error)
    if isinstance(error, pickle.UnpicklingError):
        return 'A checkpoint that the config names is refused: it holds objects that could run code when loaded.'
    if isinstance(error, KeyError) and (found := re.search(r'(\S+) is not in the (\S+) registry', str(error.args))):
        name = found[1].strip('(\'"')
        return f'The type {name} is not in the {found[2]} registry. Is it misspelt, or missing from custom_imports?'
    if isinstance(error, KeyError) and 'must contain the key "type"' in str(error):
        return f'A part of the config has no type: {str(error.args[0]).partition("but got ")[2].splitlines()[0]}'
    return _rejected_part(error)


def _rejected_part(error: Exception) -> str | None:
    """A part that is not ours refused the arguments that the config gives it."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    builds = [index for index, frame in enumerate(frames) if frame.f_code.co_name == 'build_from_cfg']
    if not builds or not isinstance(error, TypeError | ValueError | AssertionError | KeyError):
        return None
    part = frames[builds[-1]].f_locals.get('obj_cls')
    below = [package for package, _ in _modules(error)[builds[-1] :]]
    if part is None or OURS in below or part.__name__.endswith('Runner'):
        return None
    return f"The config's {part.__name__} cannot be built ({type(error).__name__}: {error})."
