"""The methods of `mmda adapt`, as settings of the same parts."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..errors import InputError


@dataclass(frozen=True)
class Recipe:
    """docs/adapt.md describes each field; `--set NAME=VALUE` changes one."""

    length: float = 3.0  # steps, as a multiple of the config's own schedule
    burn_in: float = 0.5  # the share of the steps that learn from labelled images alone
    use_target: bool = True
    colour: bool = True  # strong colour changes on the source and on the student's view
    rare_classes: bool = False
    restyle: float | None = None  # how often a source image is given a target image's look; None goes by the gap
    masking: float = 0.0  # the share of the student's view that is hidden
    weight: float = 1.0  # of the loss on pseudo-labels
    threshold: float | None = None  # on a pseudo-label's score; None suits it to the model
    soft: bool = False  # learn the teacher's probabilities rather than its choices
    averaging: float = 0.0333  # the share of the steps that the teacher remembers
    guard: bool = True  # HealthGuard acts, rather than only reporting
    channels_last: bool = True
    # Detection
    zoom: float = 1.0  # scale jitter from 1 / zoom to zoom
    regress: bool = True  # learn the pseudo-boxes' edges as well as their classes
    umt: bool = False  # translated sets on the disk, and the confidence branch
    # Segmentation
    class_mix: bool = False
    layout: float = 0.0
    dice: float = 0.0
    teacher_stats: str = 'student'
    adversarial: bool = False


DEFAULTS = dict(
    det=Recipe(zoom=1.4, soft=True, masking=0.3),
    seg=Recipe(threshold=0.85, soft=True, class_mix=True, layout=3.0, dice=1.0, rare_classes=True),
)
PAPERS = dict(
    umt=('det', Recipe(length=2.0, umt=True, colour=False, restyle=0.0, averaging=0.1, guard=False)),
    transda=('seg', Recipe(adversarial=True, rare_classes=True, restyle=0.0, averaging=0.1, guard=False)),
)
ONLY_FOR = dict(det=('zoom', 'regress', 'umt'), seg=('class_mix', 'layout', 'dice', 'teacher_stats', 'adversarial'))
METHODS = ('default', 'source', *PAPERS)


def choose_recipe(task: str, method: str, changes: Mapping[str, Any]) -> Recipe:
    if method in PAPERS:
        suits, recipe = PAPERS[method]
        if suits != task:
            raise InputError(f'--method {method} is for mm{suits} configs, and this is an mm{task} config.')
    elif method == 'source':  # the fair baseline: the default, less everything that looks at a target image
        recipe = dataclasses.replace(DEFAULTS[task], use_target=False, restyle=0.0)
    else:
        recipe = DEFAULTS[task]
    fields = dataclasses.asdict(recipe)
    for name, value in changes.items():
        if name not in fields:
            raise InputError(f'--set {name} is not known. The settings are: {", ".join(fields)}.')
        if any(name in names for other, names in ONLY_FOR.items() if other != task):
            raise InputError(f'--set {name} does not apply to an mm{task} config.')
        if isinstance(value, str) != isinstance(fields[name], str):
            raise InputError(f'--set {name} takes a value like {fields[name]!r}, not {value!r}.')
    recipe = dataclasses.replace(recipe, **changes)
    for name in ('burn_in', 'restyle', 'masking', 'threshold'):
        if not 0 <= (getattr(recipe, name) or 0) <= 1:
            raise InputError(f'--set {name} takes a share from 0 to 1.')
    if min(recipe.length, recipe.averaging) <= 0 or recipe.zoom < 1:
        raise InputError('--set length and averaging must be above 0, and zoom at least 1.')
    if min(recipe.weight, recipe.layout, recipe.dice) < 0:
        raise InputError('--set weight, layout and dice cannot be negative.')
    return recipe
