"""What the command line calls, for use from Python. Each returns a plain result, or raises `InputError`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .adapt.request import Request, seconds_in
from .adapt.run import Adaptation, run
from .assess import Comparison, Predictions, compare, pick, predict
from .errors import InputError

__all__ = ['Adaptation', 'Comparison', 'InputError', 'Predictions', 'adapt', 'compare', 'pick', 'predict']
PathLike = str | os.PathLike


def _absolute(path: PathLike) -> str:
    return str(path) if '://' in str(path) else os.path.abspath(os.path.expanduser(path))


def _all_absolute(paths: PathLike | Sequence[PathLike] | None) -> list[str]:
    return [_absolute(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths or ())]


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
    amp: bool = False,
    seed: int | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    dry_run: bool = False,
    launcher: str = 'none',
) -> Adaptation:
    """`mmda adapt`, whose options these are. `settings` is its `--set`, and `time` may also be a number of seconds."""
    request = Request(
        config=_absolute(config),
        target=_all_absolute(target),
        checkpoint=_absolute(checkpoint) if checkpoint else None,
        method=method,
        recipe=_absolute(recipe) if recipe else None,
        steps=steps,
        target_val=_all_absolute(target_val) or None,
        amp=amp,
        seed=seed,
        cfg_options=dict(cfg_options or {}),
        settings=dict(settings or {}),
        target_labels=_all_absolute(target_labels) or None,
        no_source=no_source,
        time=seconds_in(time) if isinstance(time, str) else time,
        fps=fps,
    )
    for refused, reason in (
        (not request.target, '--target names no images.'),
        (recipe and method != 'default', "Give --method or --recipe, not both. A recipe can say based_on = 'umt'."),
        (resume and overwrite, '--resume goes on and --overwrite starts again; give one of them.'),
        (steps is not None and time is not None, 'Give --steps or --time, not both.'),
        (
            any(value is not None and value <= 0 for value in (steps, request.time, fps)),
            'Steps, time and fps must be above 0.',
        ),
        (no_source and not checkpoint, '--no-source needs the trained model: add --checkpoint FILE.'),
    ):
        if refused:
            raise InputError(reason)
    return run(request, Path(_absolute(work_dir)), resume, overwrite, dry_run, launcher)
