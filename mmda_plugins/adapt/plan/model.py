"""The model: the user's own, inside the task's teacher-student model."""

import copy
from typing import Any

from ...engine.configs import Code
from ...foundation import DEFAULT_MODEL
from ...inputs.check import Inputs
from ...inputs.user_config import without_pretraining
from ...task import Task
from ..recipe import Recipe, second_teacher
from ..request import Request

FEWEST_EXAMPLES, MOST_EXAMPLES = 64, 512


def _assignments(path: str, new: Any, old: Any) -> list[tuple[str, Any]]:
    """The entries of `new` that differ from `old`, each by its dotted path."""
    if isinstance(new, dict) and isinstance(old, dict):
        return [change for key in new for change in _assignments(f'{path}.{key}', new[key], old.get(key))]
    return [] if new == old else [(path, new)]


def foundation_examples(steps: int) -> int:
    """How many the second teacher is fitted on. Each costs about as much as a quarter of a step does."""
    return min(steps, max(FEWEST_EXAMPLES, min(steps // 2, MOST_EXAMPLES)))


def model_entries(task: Task, inputs: Inputs, request: Request, recipe: Recipe, steps: int) -> tuple[dict, list[str]]:
    own, options = inputs.user_config.entries['model'], copy.deepcopy(recipe.model)
    network, notes = task.network_config(inputs.network, own, recipe.confidence_branch)
    start = {}
    if request.checkpoint:
        network, start = without_pretraining(network), dict(load_from=request.checkpoint)
    elif inputs.user_config.entries.get('load_from'):  # the config fine-tunes, perhaps from other classes
        options['partial_load'] = True
    if part := second_teacher(options):
        whole = inputs.user_config.inference_pipeline()[1:-1]
        part.update({**dict(name=DEFAULT_MODEL, whole=whole, examples=foundation_examples(steps)), **part})
    if not (chosen := inputs.user_config.chosen_classes(inputs.classes)).is_all:
        others = [chosen.others] if task.has_background and chosen.others else []
        options['class_groups'] = [*chosen.members, *others]
    model = {'_delete_': True, 'type': task.wrapper, task.network_key: Code('_base_.model'), **options}
    return {**start, **dict(_assignments('_base_.model', network, own)), 'model': model}, notes
