"""From a stock config to an adaptation config."""

import copy
import dataclasses
import importlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.registry import TRANSFORMS

from ..data.images import read_image
from ..data.pictures import fit, spread
from ..data.styles import look
from ..data.walk import full_pipeline, kind, levels, records
from ..engine.configs import Code
from ..inputs.check import check_inputs
from ..inputs.stock import custom_imports, read_stock, without_pretraining
from ..inputs.target import Target
from .recipe import Recipe, choose_recipe
from .request import Plan, Request
from .schedule import plan_schedule

# What ends a pipeline: new augmentations go before these.
CLOSING = ('Pad', 'Normalize', 'FilterAnnotations', 'PackDetInputs', 'PackSegInputs')
WIDE_GAP = 28  # between two domains' looks. Up to 25, colour jitter was found to bridge it alone.


def augmented(dataset: dict, after_loading: list[dict], before_packing: list[dict]) -> dict:
    """A copy of a data set's config with more steps, wherever its wrappers have put the two ends of the pipeline."""
    dataset = copy.deepcopy(dataset)
    for level in levels(dataset):
        steps = list(level.get('pipeline') or [])
        if steps and kind(steps[-1]).startswith('Pack'):
            end = len(steps) - 1
            while kind(steps[end - 1]) in CLOSING:
                end -= 1
            steps[end:end] = before_packing
        if steps and kind(steps[0]) == 'LoadImageFromFile':
            steps[1:1] = after_loading
        if steps:
            level['pipeline'] = steps
    return dataset


def _assignments(path: str, new: Any, old: Any) -> list[tuple[str, Any]]:
    """The entries of `new` that differ from `old`, each by its dotted path."""
    if isinstance(new, dict) and isinstance(old, dict):
        return [change for key in new for change in _assignments(f'{path}.{key}', new[key], old.get(key))]
    return [] if new == old else [(path, new)]


def _restyling(plan: Plan, source: Any, target: Any) -> float:
    """How often to give a source image the target's colours: never, unless they are far from its own."""
    domains = [record['img_path'] for record in records(source)], [image.path for image in target.images]
    samples = (spread(paths, 48) for paths in domains)
    own, other = (look(fit(read_image(path), 512) for path in paths) for paths in samples)
    if (gap := np.linalg.norm(own - other)) < WIDE_GAP:
        return 0.0
    plan.notes.append(f"The target's colours are far from the source's ({gap:.0f}), so source images are restyled.")
    return 0.5


def _model(plan: Plan, request: Request, recipe: Recipe, network: Any) -> None:
    model = copy.deepcopy(plan.stock['model'])
    options = plan.task.model_options(network, model, recipe, plan.notes)
    if request.checkpoint:
        model = without_pretraining(model)
        plan.entries['load_from'] = request.checkpoint
    elif plan.stock.get('load_from'):  # the config fine-tunes, perhaps from other classes
        options['partial_load'] = True
    if not recipe.channels_last:
        options['channels_last'] = False
    if request.amp and not torch.cuda.is_available():
        options['bfloat16'] = True
    plan.entries.update(_assignments('_base_.model', model, plan.stock['model']))
    plan.entries['model'] = {
        '_delete_': True,
        'type': plan.task.WRAPPER,
        plan.task.NETWORK: Code('_base_.model'),
        **options,
    }


def _streams(
    plan: Plan, request: Request, recipe: Recipe, source: dict, target: Target, test: list[dict], work_dir: Path
) -> dict:
    strong: list[dict] = [dict(type='StrongColour')] if recipe.colour else []
    restyle = [dict(type='RandomRestyle', like=request.target, prob=recipe.restyle)] if recipe.restyle else []
    streams = dict(
        _delete_=True, type='DomainStreams', source=augmented(source, restyle, plan.task.geometry(recipe) + strong)
    )
    if recipe.rare_classes:
        streams['rare_classes'] = True
    if recipe.use_target:
        masking = [dict(type='MaskBlocks', ratio=recipe.masking)] if recipe.masking else []
        views = plan.task.views(full_pipeline(source), test, strong + masking, recipe)
        TRANSFORMS.build(copy.deepcopy(views))  # refuses a step that pseudo-labels cannot follow
        streams['target'] = target.dataset([test[0], {key: value for key, value in views.items() if value}])
        if recipe.umt:
            streams.update({name: str(work_dir / 'translated' / name) for name in ('source_like', 'target_like')})
            plan.entries['translation'] = dict(method='colour')
    return streams


def make_plan(request: Request, work_dir: Path, world_size: int = 1) -> Plan:
    """Check everything that can be checked before training, and work out the adaptation config."""
    stock = read_stock(request.config, request.cfg_options)
    task = importlib.import_module('.detection' if stock.scope == 'mmdet' else '.segmentation', __package__)
    recipe = choose_recipe(task.NAME, request.method, request.settings)
    task.count_classes(stock.build_network())
    inputs = check_inputs(stock, request.checkpoint, [request.target], request.target_val, frames=work_dir / 'frames')
    assert inputs.source and inputs.target
    plan = Plan(task, stock.entries, inputs.classes, notes=inputs.notes)
    imports = [*custom_imports(stock.entries), f'mmda_plugins.{plan.task.NAME}']
    plan.entries['custom_imports'] = dict(imports=list(dict.fromkeys(imports)))
    _model(plan, request, recipe, inputs.network)
    if recipe.restyle is None:
        restyle = _restyling(plan, inputs.source.dataset, inputs.target) if recipe.use_target else 0.0
        recipe = dataclasses.replace(recipe, restyle=restyle)
    streams = _streams(plan, request, recipe, inputs.source.config, inputs.target, stock.inference_pipeline(), work_dir)
    plan.entries['train_dataloader'] = dict(dataset=streams)
    for part, labelled in dict(validation=inputs.validation, target=inputs.target_val).items():
        if labelled:
            plan.scoring[part] = labelled.dataset, labelled.metrics
    plan_schedule(plan, request, recipe, len(inputs.source.dataset), world_size)
    return plan
