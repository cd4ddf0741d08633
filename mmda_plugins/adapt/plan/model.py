"""The model: the user's own, inside the task's wrapper."""

import os
from typing import Any

from ...engine.configs import Code
from ...foundation import DEFAULT_MODEL
from ...inputs.check import Inputs
from ...inputs.stock import without_pretraining
from ..recipe import Recipe
from ..request import Request
from ..tasks import Task

FOUNDATION_EXAMPLES = 64, 512


def _assignments(path: str, new: Any, old: Any) -> list[tuple[str, Any]]:
    """The entries of `new` that differ from `old`, each by its dotted path."""
    if isinstance(new, dict) and isinstance(old, dict):
        return [change for key in new for change in _assignments(f'{path}.{key}', new[key], old.get(key))]
    return [] if new == old else [(path, new)]


def foundation_examples(steps: int) -> int:
    """Fitting the second teacher on one costs about as much as a quarter of a step does."""
    return min(steps, max(FOUNDATION_EXAMPLES[0], min(steps // 2, FOUNDATION_EXAMPLES[1])))


def foundation_model(recipe: Recipe) -> dict[str, str]:
    """The arguments of its `FrozenEncoder`."""
    model = dict(name=recipe.foundation if isinstance(recipe.foundation, str) else DEFAULT_MODEL)
    file = recipe.foundation_weights
    return dict(model, weights=os.path.abspath(os.path.expanduser(file))) if file else model


def model_entries(task: Task, inputs: Inputs, request: Request, recipe: Recipe, steps: int) -> tuple[dict, list[str]]:
    stock = inputs.stock.entries
    network, options, notes = task.model(inputs.network, stock['model'], recipe)
    start = {}
    if request.checkpoint:
        network, start = without_pretraining(network), dict(load_from=request.checkpoint)
    elif stock.get('load_from'):  # the config fine-tunes, perhaps from other classes
        options['partial_load'] = True
    if recipe.foundation and recipe.use_target:
        whole = inputs.stock.inference_pipeline()[1:-1]
        options['foundation'] = dict(foundation_model(recipe), whole=whole, examples=foundation_examples(steps))
    if not recipe.channels_last:
        options['channels_last'] = False
    model = {'_delete_': True, 'type': task.wrapper, task.network_key: Code('_base_.model'), **options}
    return {**start, **dict(_assignments('_base_.model', network, stock['model'])), 'model': model}, notes
