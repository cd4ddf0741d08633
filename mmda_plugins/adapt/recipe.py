"""The methods of `mmda adapt`, as settings of the same parts."""

import dataclasses
import typing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..errors import InputError

if TYPE_CHECKING:  # the command line reads this module for its help, and must start without torch
    from .request import Request


@dataclass(frozen=True)
class Recipe:
    """docs/adapt.md describes each field; `--set NAME=VALUE` changes one."""

    length: float = 3.0  # steps, as a multiple of the config's own schedule
    burn_in: float = 0.5  # the share of the steps that learn from labelled images alone
    rate: float = 1.0  # the learning rate, as a multiple of the config's
    use_target: bool = True
    colour: bool = True  # strong colour changes on the source and on the student's view
    rare_classes: bool = False
    restyle: float | None = None  # how often a source image is given a target image's look; None goes by the images
    masking: float = 0.0  # the share of the student's view that is hidden
    weight: float = 1.0  # of the loss on pseudo-labels
    threshold: float | None = None  # on a pseudo-label's score; None suits it to the model
    soft: bool = False  # learn the teacher's probabilities rather than its choices
    averaging: float = 0.0333  # the share of the steps that the teacher remembers
    foundation: str | bool | None = None  # the timm model of a second teacher; True is the default one
    foundation_weights: str | None = None  # a file of its weights, in place of the download
    calibration: float | None = None  # the target's share in BatchNorm's statistics, which then stay fixed
    guard: bool = True  # HealthGuard acts, rather than only reporting
    channels_last: bool = True
    # Detection
    zoom: float = 1.0  # scale jitter from 1 / zoom to zoom
    turn: bool | None = False  # quarter turns; None goes by whether the images have an up
    regress: bool = True  # learn the pseudo-boxes' edges as well as their classes
    voting: bool = False  # those edges are the mean of the teacher's boxes on an object
    umt: bool = False  # translated sets on the disk, and the confidence branch
    # Segmentation
    joint_batch: bool = False  # BatchNorm sees both domains at once
    class_mix: bool = False
    sharpen: bool = False  # surer pseudo-labels, in which each class keeps its share
    layout: float = 0.0
    dice: float = 0.0
    teacher_stats: str = 'student'
    adversarial: bool = False


DEFAULTS = dict(
    det=Recipe(zoom=1.4, soft=True, masking=0.3),
    seg=Recipe(soft=True, joint_batch=True, foundation=True, dice=1.0, rare_classes=True),
)
PAPERS = dict(
    umt=('det', Recipe(length=2.0, umt=True, colour=False, restyle=0.0, averaging=0.1, guard=False)),
    transda=('seg', Recipe(adversarial=True, rare_classes=True, restyle=0.0, averaging=0.1, guard=False)),
)
ONLY_FOR = dict(
    det=('zoom', 'turn', 'regress', 'voting', 'umt'),
    seg=('joint_batch', 'class_mix', 'sharpen', 'layout', 'dice', 'teacher_stats', 'adversarial'),
)
METHODS = ('default', 'source', *PAPERS)


SOURCE_FREE: dict[str, Any] = dict(burn_in=0.0, averaging=0.25, restyle=0.0, rare_classes=False)
# With nothing to hold it but its own pseudo-labels, the model takes small steps behind that slow teacher.
# Its boxes' edges are not learned: their bias would grow each time that the teacher caught up. So would the doubt in
# its masks, unless they are sharpened.
LABEL_FREE: dict[str, Any] = dict(rate=0.1, foundation=None, calibration=0.25, regress=False, sharpen=True)
# A few labelled images are soon learned by heart, unless they are seen in more ways, beside exact pseudo-boxes.
FEW_LABELS: dict[str, dict[str, Any]] = dict(det=dict(turn=None, voting=True), seg={})


def _method(task: str, request: 'Request') -> Recipe:
    method = request.method
    if method not in METHODS:
        raise InputError(f'--method is one of {", ".join(METHODS)}, not {method!r}.')
    if method in PAPERS:
        suits, recipe = PAPERS[method]
        if suits != task:
            raise InputError(f'--method {method} is for mm{suits} configs, and this is an mm{task} config.')
        return recipe
    # The fair baseline is the default, less everything that looks at an unlabelled target image.
    recipe = dataclasses.replace(DEFAULTS[task], use_target=method != 'source')
    if request.target_labels:
        recipe = dataclasses.replace(recipe, **FEW_LABELS[task])
    if request.no_source:
        recipe = dataclasses.replace(recipe, **SOURCE_FREE | ({} if request.target_labels else LABEL_FREE))
    return recipe


def choose_recipe(task: str, request: 'Request') -> Recipe:
    recipe, changes = _method(task, request), dict(request.settings)
    fields = dataclasses.asdict(recipe)
    for name, value in changes.items():
        if name not in fields:
            raise InputError(f'--set {name} is not known. The settings are: {", ".join(fields)}.')
        if any(name in names for other, names in ONLY_FOR.items() if other != task):
            raise InputError(f'--set {name} does not apply to an mm{task} config.')
        allowed = typing.get_type_hints(Recipe)[name]
        if not isinstance(value, allowed) and not (
            isinstance(value, int) and isinstance(1.0, allowed) or value in (0, 1) and allowed is bool
        ):
            raise InputError(f'--set {name} takes a value like {getattr(Recipe, name)!r}, not {value!r}.')
    recipe = dataclasses.replace(recipe, **changes)
    if request.no_source and (recipe.umt or recipe.adversarial):
        raise InputError("The papers' methods need the source data, so they cannot go with --no-source.")
    if (
        request.no_source
        and not request.target_labels
        and (recipe.burn_in or recipe.foundation or not recipe.use_target)
    ):
        raise InputError('With --no-source and no --target-labels, there is nothing to learn from but the target.')
    if recipe.calibration is not None and not request.no_source:
        raise InputError('--set calibration goes with --no-source. With a source, BatchNorm trains on both domains.')
    for name in ('burn_in', 'restyle', 'masking', 'threshold', 'calibration'):
        if not 0 <= (getattr(recipe, name) or 0) <= 1:
            raise InputError(f'--set {name} takes a share from 0 to 1.')
    if min(recipe.length, recipe.rate, recipe.averaging) <= 0 or recipe.zoom < 1:
        raise InputError('--set length, rate and averaging must be above 0, and zoom at least 1.')
    if min(recipe.weight, recipe.layout, recipe.dice) < 0:
        raise InputError('--set weight, layout and dice cannot be negative.')
    return recipe
