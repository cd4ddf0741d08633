"""From checked inputs and a recipe to an adaptation config. Each part is a pure function that gives some entries."""

from pathlib import Path
from typing import Any

from ...inputs.check import Inputs
from ...inputs.user_config import custom_imports
from ..recipe import Recipe
from ..request import Plan, Request
from .model import model_entries
from .optimizer import optimizer_entries
from .schedule import Length, hook_entries, schedule_entries, steps_per_epoch
from .streams import loader_entries


def assemble(inputs: Inputs, request: Request, recipe: Recipe, length: Length, work_dir: Path, world_size: int) -> Plan:
    user_entries, task = inputs.user_config.entries, inputs.user_config.task
    imports = dict.fromkeys([*custom_imports(user_entries), task.package, *recipe.custom_imports])
    entries: dict[str, Any] = dict(custom_imports=dict(imports=list(imports)))
    notes = list(inputs.notes)
    for own_entries, own_notes in (
        model_entries(task, inputs, request, recipe, length.steps),
        loader_entries(task, inputs, recipe, work_dir),
        optimizer_entries(inputs, recipe, world_size),
        schedule_entries(user_entries, request, length, steps_per_epoch(user_entries, inputs.source_size, world_size)),
        hook_entries(user_entries, recipe, length),
    ):
        entries.update(own_entries)
        notes += own_notes
    return Plan(inputs, entries, notes)
