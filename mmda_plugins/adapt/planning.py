"""All that comes before the first step: checking the inputs, planning, rehearsing, and saying what is to come."""

import dataclasses
import tempfile
import time
from pathlib import Path

from ..assess import Predictor, check_scale, describe_shift, rehearse
from ..data.image_info import error_text
from ..data.names import counted
from ..data.pictures import spread
from ..engine.progress import duration
from ..engine.weights import plain_weights
from ..errors import InputError, machine_problem
from ..foundation import DEFAULT_MODEL, FrozenEncoder
from ..inputs.check import Inputs, check_inputs
from ..inputs.cutting import cut_tiles
from ..inputs.user_config import UserConfig, read_user_config
from .budget import Forecast
from .export import write_weights
from .plan import assemble
from .plan.schedule import default_steps, with_steps
from .plan.streams import batch_size, source_images
from .recipe import Recipe, choose_recipe
from .rehearsal import rehearse_training
from .request import Plan, Request
from .run_configs import resolved

LOOKED_AT = 12  # images of each domain, to describe the shift
PLAIN_LAYOUT = {'model.channels_last': False}
TIMED_SHARE, LONGEST_TIMING = 0.04, 120  # of a time budget, and in seconds, spent on timing steps


def _read(user_config: UserConfig, request: Request, work_dir: Path) -> tuple[Inputs, Recipe]:
    if isinstance(user_config.entries.get('param_scheduler'), dict):  # mmengine cannot put a list in a dict's place
        user_config.entries['param_scheduler'] = [user_config.entries['param_scheduler']]
    recipe = choose_recipe(user_config.task.name, request)
    user_config.task.count_classes(user_config.network)  # first, since no mending of the data could help such a model
    inputs = check_inputs(
        user_config,
        request.checkpoint,
        request.target,
        request.target_val,
        request.target_labels,
        work_dir / 'frames',
        need_source=not request.no_source,
        fps=request.fps,
    )
    if inputs.target_labels and not user_config.dataset_config('source'):
        raise InputError("--target-labels needs the config's train_dataloader, for its training pipeline.")
    assert inputs.target
    weights = plain_weights(inputs.checkpoint) if inputs.checkpoint else None
    check_scale(user_config, inputs.classes, weights, inputs.target, inputs.notes)
    whole, inputs.target = inputs.target, cut_tiles(inputs.target, user_config)
    inputs.notes += inputs.target.notes[len(whole.notes) :]
    if probe := recipe.second_teacher:
        inputs.notes.append(FrozenEncoder(probe.get('name', DEFAULT_MODEL), probe.get('weights')).fetch())
    if (translator := (recipe.translation or {}).get('checkpoint')) and not Path(translator).is_file():
        raise InputError(f'The CycleGAN checkpoint, {translator}, is not a file.')
    return inputs, recipe


def _look_at_checkpoint(inputs: Inputs, weights: dict) -> tuple[list[str], float]:
    """How its predictions on the target differ from those on the source, and the seconds that one takes."""
    assert inputs.target
    predictor = Predictor(inputs.user_config, inputs.classes, dict(own=inputs.user_config.build_network(weights)))
    source = source_images(inputs, LOOKED_AT)
    target = spread([image.path for image in inputs.target.images], LOOKED_AT)
    began = time.monotonic()
    lines = describe_shift(predictor, source, target, LOOKED_AT).lines()
    return lines, (time.monotonic() - began) / (len(source) + len(target))


def _rehearse_the_end(plan: Plan, weights: dict) -> None:
    inputs = plan.inputs
    assert inputs.target
    with tempfile.TemporaryDirectory() as folder:
        write_weights(dict(state_dict=weights, meta={}), resolved(plan, Path(folder)), Path(folder, 'adapted.pth'))
    rehearse(inputs.user_config, inputs.classes, weights, inputs.target, inputs.target_val, inputs.validation)


def make_plan(
    request: Request,
    work_dir: Path,
    world_size: int = 1,
    stored: dict | None = None,
    user_config: UserConfig | None = None,
    began: float | None = None,
    budget: float | None = None,
) -> Plan:
    """Check the inputs, and plan and rehearse the run.

    Args:
        stored: the config of a run that is under way, which needs no rehearsal unless there is a budget.
        user_config: the user's config, if it has been read already.
        began: the command's start, by `time.monotonic()`.
        budget: the command's `--time`, which a resumed run keeps to though it no longer decides the steps.
    """
    began = time.monotonic() if began is None else began
    user_config = (user_config or read_user_config(request.config, request.cfg_options)).used(request.usage)
    inputs, recipe = _read(user_config, request, work_dir)
    assert inputs.target
    if stored and stored['model'].get('channels_last') is False and 'channels_last' not in recipe.model:
        recipe = recipe.changed(PLAIN_LAYOUT)
    sizes = inputs.source_size, len(inputs.target.images)
    steps = request.steps or default_steps(inputs.user_config.entries, request, recipe, *sizes, world_size)

    def planned(recipe: Recipe, steps: int) -> Plan:
        length = with_steps(recipe, bool(request.checkpoint), steps)
        return assemble(inputs, request, recipe, length, work_dir, world_size)

    if stored and not budget:
        return planned(recipe, steps)
    timed_for = min(TIMED_SHARE * (request.time or 0), LONGEST_TIMING)
    try:
        costs, weights = rehearse_training(plan := planned(recipe, steps), timed_for)
    except InputError as error:
        if 'channels_last' in recipe.model or not isinstance(error.__cause__, RuntimeError) or machine_problem(error):
            raise
        recipe = recipe.changed(PLAIN_LAYOUT)  # which a layer needs if it takes a `view` of its input
        costs, weights = rehearse_training(plan := planned(recipe, steps), timed_for)
    weights = plain_weights(inputs.checkpoint or dict(state_dict=weights))
    try:
        _rehearse_the_end(plan, weights)
        shift, prediction = _look_at_checkpoint(inputs, weights)
    except (InputError, ImportError, OSError):
        raise
    except Exception as error:  # whatever the user's model and metrics raise, as some do for an image's size
        raise InputError(
            machine_problem(error)
            or f'The model of {request.config} cannot be tested as it is configured, so there could be no report. A '
            f'rehearsal failed: {error_text(error)}'
        ) from error
    spent, batch = time.monotonic() - began, batch_size(plan.user_entries)
    forecast = Forecast(inputs, recipe, costs, prediction, budget or request.time, spent, batch, world_size)
    if request.time:
        if 'foundation' not in request.settings and (forecast := forecast.affordable()).recipe != recipe:
            recipe = forecast.recipe
            inputs.notes.append('The time given is too short for that second teacher, so this run goes without it.')
        plan = planned(recipe, steps := forecast.steps_that_fit())
    length = counted(steps, 'step')
    if recipe.uses_target and (burn_in := with_steps(recipe, bool(request.checkpoint), steps).burn_in):
        length += f', the first {burn_in:,} a burn-in on labelled images'
    lines = [
        f'Plan: {length}. That takes about {duration(forecast.seconds(steps))} in all, and '
        f'{forecast.megabytes(steps):,.0f} MB of memory.',
        *(shift if request.checkpoint else ()),
    ]
    return dataclasses.replace(
        plan, forecast=[] if stored else lines, report_images=forecast.report_images, pace=forecast.pace
    )
