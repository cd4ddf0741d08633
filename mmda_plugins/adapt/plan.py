"""From a stock config to an adaptation config."""

import copy
import dataclasses
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config, ConfigDict
from mmengine.registry import MODELS, TRANSFORMS, init_default_scope

from ..data.checks import check_dataset
from ..data.folder import ImageFolder
from ..data.images import read_image
from ..data.pictures import fit, spread
from ..data.styles import look
from ..data.walk import build_dataset, records
from ..engine.configs import Code, load_config
from ..engine.inference import inference_pipeline
from ..engine.safe_load import load_checkpoint
from ..engine.weights import check_fit, stock_weights
from ..errors import InputError
from .recipe import Recipe, choose_recipe
from .request import Plan, Request
from .schedule import plan_schedule
from .stock import (
    augmented,
    custom_imports,
    full_pipeline,
    image_loader,
    plain,
    task_module,
    without_pretraining,
)

WIDE_GAP = 28  # between two domains' looks. Up to 25, colour jitter was found to bridge it alone.


def _assignments(path: str, new: Any, old: Any) -> list[tuple[str, Any]]:
    """The entries of `new` that differ from `old`, each by its dotted path."""
    if isinstance(new, dict) and isinstance(old, dict):
        return [change for key in new for change in _assignments(f'{path}.{key}', new[key], old.get(key))]
    return [] if new == old else [(path, new)]


def _source(plan: Plan) -> tuple[dict, Any]:
    """The source data set's config, and the data set."""
    if not plan.stock.get('train_dataloader') or not plan.stock.get('optim_wrapper'):
        raise InputError(
            'The config has no train_dataloader or optim_wrapper. Adaptation goes on training on the '
            'labelled source data, so it needs the config that the model was trained with.'
        )
    stock = plan.stock['train_dataloader']['dataset']
    image_loader(stock)
    try:
        plan.classes = plan.task.source_classes(stock)
        source = plan.task.by_name(stock, plan.classes, plan.notes)
        built = build_dataset(copy.deepcopy(source))
        check_dataset(built, 'source')
    except (InputError, OSError, AssertionError) as error:
        raise InputError(
            f"Adaptation needs the config's labelled source data (relative paths start at {os.getcwd()}; "
            f'--cfg-options can point elsewhere).\n{error}'
        ) from error
    return source, built


def _restyling(plan: Plan, source: Any, target: Any) -> float:
    """How often to give a source image the target's colours: never, unless they are far from its own."""
    samples = (spread([record['img_path'] for record in records(domain)], 48) for domain in (source, target))
    own, other = (look(fit(read_image(path), 512) for path in paths) for paths in samples)
    if (gap := np.linalg.norm(own - other)) < WIDE_GAP:
        return 0.0
    plan.notes.append(f"The target's colours are far from the source's ({gap:.0f}), so source images are restyled.")
    return 0.5


def _scoring(plan: Plan, request: Request, source: dict, test: list[dict]) -> None:
    if plan.stock.get('val_dataloader') and plan.stock.get('val_evaluator'):
        try:
            dataset = plan.task.by_name(plan.stock['val_dataloader']['dataset'], plan.classes, plan.notes)
            check_dataset(build_dataset(copy.deepcopy(dataset)), 'validation')
        except (InputError, OSError, AssertionError) as error:
            raise InputError(
                f"{error}\nThat is the config's validation set. To go on without it, add "
                '--cfg-options val_dataloader=None'
            ) from error
        plan.scoring['validation'] = dataset, plan.task.evaluator_for(plan.stock['val_evaluator'], dataset)
    if request.target_val:
        plan.scoring['target'] = plan.task.labelled_target(request.target_val, plan.classes, test, source)
        check_dataset(build_dataset(copy.deepcopy(plan.scoring['target'][0])), '--target-val')


def _model(plan: Plan, request: Request, recipe: Recipe, network: Any) -> None:
    model = copy.deepcopy(plan.stock['model'])
    options = plan.task.model_options(network, model, recipe, plan.notes)
    if request.checkpoint:
        weights = stock_weights(load_checkpoint(request.checkpoint))
        check_fit(network, weights, f'{request.checkpoint} does not fit the model of {request.config}')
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


def _streams(plan: Plan, request: Request, recipe: Recipe, source: dict, test: list[dict], work_dir: Path) -> dict:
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
        streams['target'] = dict(
            type='ImageFolder',
            root=request.target,
            pipeline=[image_loader(source), {key: value for key, value in views.items() if value}],
        )
        if recipe.umt:
            streams.update({name: str(work_dir / 'translated' / name) for name in ('source_like', 'target_like')})
            plan.entries['translation'] = dict(method='colour')
    return streams


def make_plan(request: Request, work_dir: Path, world_size: int = 1) -> Plan:
    """Check everything that can be checked before training, and work out the adaptation config."""
    stock = plain(load_config(request.config, request.cfg_options))
    plan = Plan(task_module(stock), stock, [])
    init_default_scope(stock['default_scope'])
    recipe = choose_recipe(plan.task.NAME, request.method, request.settings)
    network = MODELS.build(ConfigDict(copy.deepcopy(stock['model'])))
    outputs = plan.task.count_classes(network)
    imports = [*custom_imports(stock), f'mmda_plugins.{plan.task.NAME}']
    plan.entries['custom_imports'] = dict(imports=list(dict.fromkeys(imports)))
    _model(plan, request, recipe, network)
    check_dataset(target := ImageFolder(request.target), 'target')
    source, built = _source(plan)
    if recipe.restyle is None:
        recipe = dataclasses.replace(recipe, restyle=_restyling(plan, built, target) if recipe.use_target else 0.0)
    if len(plan.classes) > outputs:
        raise InputError(f'The source has {len(plan.classes)} classes, and the model has outputs for {outputs}.')
    test = plain(Config(dict(steps=inference_pipeline(Config(stock)))))['steps']
    plan.entries['train_dataloader'] = dict(dataset=_streams(plan, request, recipe, source, test, work_dir))
    _scoring(plan, request, source, test)
    plan_schedule(plan, request, recipe, len(built), world_size)
    return plan
