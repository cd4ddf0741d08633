"""A recipe: the parts, augmentation and schedule with which a model is adapted. Ours are in configs/recipes/."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path

from mmengine.config import Config

from .. import config_root
from ..data.walk import kind, nested
from ..engine.configs import load_config
from ..errors import InputError
from ..inputs.user_config import custom_imports
from .request import Request
from .settings import Entries, apply_settings

METHODS = ('default', 'source', 'umt', 'transda')


def second_teacher(model: dict) -> dict | None:
    """The config of the `FoundationProbe` in a model's."""
    return next((part for part in nested(model) if kind(part) == 'FoundationProbe'), None)


@dataclass(frozen=True)
class Recipe:
    """The entries of a recipe's config. docs/recipes.md describes each."""

    task: str
    model: dict  # the arguments of the task's teacher-student model, besides the network
    labelled_augmentation: list[dict] = field(default_factory=list)
    student_augmentation: list[dict] | None = None  # without it, or extra views, the target is not read
    teacher_augmentation: list[dict] = field(default_factory=list)
    extra_views: dict[str, list[dict]] = field(default_factory=dict)
    restyle: float | None = 0.0  # how often a source image is given a target image's look; None goes by the images
    negative: bool | None = None  # whether light and dark are swapped in the target
    rare_classes: bool = False
    translation: dict | None = None
    confidence_branch: bool = False
    length: float = 3.0  # steps, as a multiple of the config's own schedule
    burn_in: float = 0.5  # the share of the steps that learn from labelled images alone
    rate: float = 1.0  # the learning rate, as a multiple of the config's
    averaging: float = 0.0333  # the share of the steps that the teacher remembers
    hooks: list[dict] = field(default_factory=list)
    custom_imports: list[str] = field(default_factory=list)

    @property
    def uses_target(self) -> bool:
        return self.student_augmentation is not None or bool(self.extra_views)

    @property
    def second_teacher(self) -> dict | None:
        return second_teacher(self.model)

    def changed(self, settings: dict) -> 'Recipe':
        entries = dataclasses.asdict(self)
        apply_settings(entries, settings)
        return Recipe(**entries)


def _shipped(task: str, method: str, request: Request) -> Path:
    """The file of one of our methods. The default method has variants for a run without a source, or with labels."""
    if method not in METHODS:
        raise InputError(f'The method is one of {", ".join(METHODS)}, not {method!r}.')
    names = [method]
    if method == 'default' and request.no_source:
        names = ['source_free']
    if method == 'default' and request.target_labels:
        names.insert(0, f'{names[0]}_with_labels')
    paths = [path for name in names if (path := config_root() / 'recipes' / task / f'{name}.py').exists()]
    if not paths:
        other = next((config_root() / 'recipes').glob(f'*/{method}.py')).parent.name
        raise InputError(f'The method {method} is for mm{other} configs, and this is an mm{task} config.')
    return paths[0]


def _read(path: str | Path, task: str, request: Request) -> Entries:
    entries = {name: value for name, value in load_config(path).to_dict().items() if not name.startswith('_')}
    entries['custom_imports'] = custom_imports(entries)
    if based_on := entries.pop('based_on', None):
        base = Config(_read(_shipped(task, based_on, request), task, request))
        base.merge_from_dict(entries)
        entries = base.to_dict()
    entries.setdefault('model', {}).setdefault('terms', []).extend(entries.pop('extra_terms', ()))
    return entries


def choose_recipe(task: str, request: Request) -> Recipe:
    path = request.recipe or _shipped(task, request.method, request)
    entries, known = {'task': task, **_read(path, task, request)}, [field.name for field in dataclasses.fields(Recipe)]
    if unknown := entries.keys() - known:
        raise InputError(
            f'{path} sets {", ".join(sorted(unknown))}, and a recipe has only based_on, extra_terms, '
            f"{', '.join(known)}. Start a helper variable's name with _."
        )
    if entries['task'] != task:
        raise InputError(f'{path} is a recipe for mm{entries["task"]} configs, and this is an mm{task} config.')
    recipe = Recipe(**entries).changed(request.settings)
    if not recipe.model['terms']:
        raise InputError(f"{path} has no loss: list model['terms'], or start from ours with based_on = 'default'.")
    if request.no_source and (recipe.translation or 'DynamicWeightDiscriminator' in map(kind, nested(recipe.model))):
        raise InputError("The papers' methods need the source data, so they cannot go with --no-source.")
    unlabelled = request.no_source and not request.target_labels
    if unlabelled and (recipe.burn_in or recipe.second_teacher or not recipe.uses_target):
        raise InputError('With --no-source and no --target-labels, there is nothing to learn from but the target.')
    return recipe
