"""What `mmda adapt` is asked for, and what it works out from that."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..assess.changes import MAX_IMAGES
from ..data.paths import PathLike, absolute, all_absolute
from ..engine.deadline import Pace
from ..errors import InputError
from ..inputs.check import Inputs
from ..inputs.usage import Usage

UNITS = dict(s=1, m=60, h=3600, d=86400)


@dataclass
class Request:
    """The arguments of `mmda adapt` that decide its result."""

    config: str
    target: list[str]
    checkpoint: str | None = None
    method: str = 'default'
    steps: int | None = None
    target_val: list[str] | None = None
    amp: bool = False
    seed: int | None = None
    cfg_options: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    target_labels: list[str] | None = None
    no_source: bool = False
    time: float | None = None  # seconds
    fps: float = 1.0
    recipe: str | None = None  # a file, in place of the method's
    tile: int | None = None
    classes: list[str] | None = None

    @property
    def usage(self) -> Usage:
        """The report's scores are in float32, with or without `amp`."""
        return Usage(self.tile, self.classes or ())


@dataclass(frozen=True)
class Plan:
    inputs: Inputs
    entries: dict[str, Any]  # of the adaptation config, which inherits `user_entries`
    notes: list[str]  # for the terminal and the report
    forecast: list[str] = field(default_factory=list)  # what the rehearsal measured
    report_images: int = MAX_IMAGES  # of the target, that the report compares; a time budget may leave it fewer
    pace: Pace | None = None  # if it has been rehearsed

    @property
    def user_entries(self) -> dict[str, Any]:
        """The user's config, whole."""
        return self.inputs.user_config.entries


def seconds_in(duration: str) -> float:
    """The seconds in a text such as '90s', '30m' or '1h30m'."""
    part = r'\s*(\d+(?:\.\d+)?)\s*([smhd])(?:ec|in|r)?'
    parts = re.findall(part, duration.lower()) if re.fullmatch(rf'(?:{part})+\s*', duration.lower()) else []
    if not (seconds := sum(float(number) * UNITS[unit] for number, unit in parts)):
        raise InputError(f'--time takes a duration with its unit, such as 90s, 30m or 1h30m, not {duration!r}.')
    return seconds


def make_request(config: PathLike, target: PathLike | Sequence[PathLike], **options: Any) -> Request:
    """From the arguments as a user gives them. None stands for the default."""
    given = {name: value for name, value in options.items() if value is not None}
    converters: dict[str, Callable] = dict(checkpoint=absolute, recipe=absolute, cfg_options=dict, settings=dict)
    for name, convert in dict(converters, target_val=all_absolute, target_labels=all_absolute).items():
        if value := given.pop(name, None):
            given[name] = convert(value)
    if isinstance(given.get('time'), str):
        given['time'] = seconds_in(given['time'])
    request = Request(absolute(config), all_absolute(target), **given)
    request.classes = list(request.usage.classes) or None
    if not request.target:
        raise InputError('--target names no images.')
    if request.recipe and request.method != 'default':
        raise InputError("Give --method or --recipe, not both. A recipe can say based_on = 'umt'.")
    if request.recipe:
        request.method = 'own recipe'  # as the report and the checkpoint name it
    if request.steps is not None and request.time is not None:
        raise InputError('Give --steps or --time, not both.')
    if any(value is not None and value <= 0 for value in (request.steps, request.time, request.fps)):
        raise InputError('Steps, time and fps must be above 0.')
    if request.no_source and not request.checkpoint:
        raise InputError('--no-source needs the trained model: add --checkpoint FILE.')
    return request
