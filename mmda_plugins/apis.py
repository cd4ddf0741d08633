"""What the command line calls, for use from Python. Each returns a plain result, or raises `InputError`."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .adapt.request import Request, make_request
from .adapt.run import Adaptation, run
from .assess import Comparison, Predictions, compare, pick, predict
from .data.paths import PathLike, absolute
from .errors import InputError

__all__ = ['Adaptation', 'Comparison', 'InputError', 'Predictions', 'adapt', 'compare', 'pick', 'predict']


def adapt(
    config: PathLike,
    target: PathLike | Sequence[PathLike],
    work_dir: PathLike,
    *,
    checkpoint: PathLike | None = None,
    method: str = 'default',
    recipe: PathLike | None = None,
    steps: int | None = None,
    time: str | float | None = None,
    target_val: PathLike | Sequence[PathLike] | None = None,
    target_labels: PathLike | Sequence[PathLike] | None = None,
    no_source: bool = False,
    fps: float = 1.0,
    tile: int | None = None,
    classes: Sequence[str] | None = None,
    amp: bool = False,
    seed: int | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    dry_run: bool = False,
    launcher: str = 'none',
    began: float | None = None,
) -> Adaptation:
    """`mmda adapt`, whose options these are. `settings` is its `--set`, and `time` may also be a number of seconds.

    It counts from `began`, a reading of `time.monotonic()`, or else from this call.
    """
    arguments = locals()
    request = make_request(**{field.name: arguments[field.name] for field in dataclasses.fields(Request)})
    if resume and overwrite:
        raise InputError('--resume goes on and --overwrite starts again; give one of them.')
    return run(request, Path(absolute(work_dir)), resume, overwrite, dry_run, launcher, began)
