"""From a stock config to an adaptation config."""

import copy
import os
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from mmengine.config import Config, ConfigDict
from mmengine.registry import MODELS, TRANSFORMS, init_default_scope

from ..data.checks import check_dataset
from ..data.folder import ImageFolder
from ..data.walk import build_dataset
from ..engine.configs import Code, load_config
from ..engine.inference import inference_pipeline
from ..engine.model import misfits
from ..engine.safe_load import load_checkpoint
from ..errors import InputError, raise_if_any
from .export import stock_weights
from .recipe import Recipe, choose_recipe
from .stock import (
    augmented,
    full_pipeline,
    image_loader,
    kind,
    own_steps,
    plain,
    rate_schedule,
    task_module,
    without_pretraining,
)

# These average the model a second time, count epochs, or let validation labels steer the run.
DROPPED_HOOKS = (
    'EMAHook',
    'PipelineSwitchHook',
    'YOLOXModeSwitchHook',
    'SyncNormHook',
    'SetEpochInfoHook',
    'EarlyStoppingHook',
    'NumClassCheckHook',
)


@dataclass
class Request:
    """The arguments of `mmda adapt` that decide its result."""

    config: str
    target: str
    checkpoint: str | None = None
    method: str = 'default'
    steps: int | None = None
    target_val: list[str] | None = None
    amp: bool = False
    seed: int | None = None
    cfg_options: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)


@dataclass
class Plan:
    task: ModuleType
    stock: dict[str, Any]  # the user's config, whole
    classes: list[str]
    entries: dict[str, Any] = field(default_factory=dict)  # of the adaptation config, which inherits `stock`
    scoring: dict[str, tuple[dict, list[dict]]] = field(default_factory=dict)  # a data set and metrics, by title
    notes: list[str] = field(default_factory=list)


def _assignments(path: str, new: Any, old: Any) -> list[tuple[str, Any]]:
    """The entries of `new` that differ from `old`, each by its dotted path."""
    if isinstance(new, dict) and isinstance(old, dict):
        return [change for key in new for change in _assignments(f'{path}.{key}', new[key], old.get(key))]
    return [] if new == old else [(path, new)]


def _source(plan: Plan) -> tuple[dict, int]:
    """The source data set's config, and its length."""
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
    return source, len(built)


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
        checkpoint = load_checkpoint(request.checkpoint)
        raise_if_any(
            f'{request.checkpoint} does not fit the model of {request.config}',
            misfits(network, stock_weights(checkpoint)),
        )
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


def _schedule(plan: Plan, request: Request, recipe: Recipe, images: int, world_size: int) -> None:
    stock = plan.stock
    # A checkpoint has had one schedule's worth of the burn-in already.
    burn_length = recipe.length * recipe.burn_in
    done = min(1.0, 0.75 * burn_length) if request.checkpoint else 0.0
    steps = request.steps or max(round((recipe.length - done) * own_steps(stock, images, world_size)), 1)
    burn_in = round(steps * (burn_length - done) / (recipe.length - done))
    accumulated = stock['optim_wrapper'].get('accumulative_counts', 1)
    hooks = [hook for hook in stock.get('custom_hooks') or [] if kind(hook) not in DROPPED_HOOKS]
    if dropped := [kind(hook) for hook in stock.get('custom_hooks') or [] if hook not in hooks]:
        plan.notes.append(f'Hooks that do not apply to adaptation are left out: {", ".join(dropped)}.')
    momentum = round(min(max(1 - 10 * accumulated / steps, 0.9), 0.9996), 4)
    hooks.append(dict(type='MeanTeacher', momentum=momentum, burn_in=burn_in if recipe.use_target else 0, ramp=True))
    if recipe.use_target:
        hooks.append(
            dict(
                type='HealthGuard', interval=max((steps - burn_in) // 8, 1), **({} if recipe.guard else dict(act=False))
            )
        )
    interval = max(min(steps // 6, 1000) // accumulated, 1) * accumulated
    plan.entries.update(
        custom_hooks=hooks,
        train_cfg=dict(_delete_=True, type='AdaptationLoop', max_iters=steps),
        param_scheduler=rate_schedule(stock, steps),
        default_hooks=dict(
            checkpoint=dict(
                _delete_=True, type='AtomicCheckpointHook', by_epoch=False, interval=interval, max_keep_ckpts=1
            ),
            logger=dict(type='LoggerHook', interval=max(min(steps // 50, 50), 1), log_metric_by_epoch=False),
        ),
        log_processor=dict(by_epoch=False, window_size=max(min(steps // 50, 50), 1)),
        # Labels never steer the run: the validation set is scored afterwards, for the report.
        val_cfg=None,
        val_dataloader=None,
        val_evaluator=None,
    )
    if isinstance(stock.get('param_scheduler'), dict):
        stock['param_scheduler'] = [stock['param_scheduler']]  # mmengine cannot put a list in a dict's place
    wrapper = 'AmpOptimWrapper' if request.amp or kind(stock['optim_wrapper']) == 'AmpOptimWrapper' else None
    if wrapper and torch.cuda.is_available():
        plan.entries['optim_wrapper'] = dict(
            type=wrapper, loss_scale=stock['optim_wrapper'].get('loss_scale', 'dynamic')
        )
    seed = request.seed if request.seed is not None else (stock.get('randomness') or {}).get('seed')
    plan.entries['randomness'] = dict(seed=seed or 0)
    if stock.get('resume'):
        plan.entries['resume'] = False


def make_plan(request: Request, work_dir: Path, world_size: int = 1) -> Plan:
    """Check everything that can be checked before training, and work out the adaptation config."""
    stock = plain(load_config(request.config, request.cfg_options))
    plan = Plan(task_module(stock), stock, [])
    init_default_scope(stock['default_scope'])
    recipe = choose_recipe(plan.task.NAME, request.method, request.settings)
    network = MODELS.build(ConfigDict(copy.deepcopy(stock['model'])))
    outputs = plan.task.count_classes(network)
    imports = (stock.get('custom_imports') or {}).get('imports') or []
    imports = [*([imports] if isinstance(imports, str) else imports), f'mmda_plugins.{plan.task.NAME}']
    plan.entries['custom_imports'] = dict(imports=list(dict.fromkeys(imports)))
    _model(plan, request, recipe, network)
    check_dataset(ImageFolder(request.target), 'target')
    source, images = _source(plan)
    if len(plan.classes) > outputs:
        raise InputError(f'The source has {len(plan.classes)} classes, and the model has outputs for {outputs}.')
    test = plain(Config(dict(steps=inference_pipeline(Config(stock)))))['steps']
    plan.entries['train_dataloader'] = dict(dataset=_streams(plan, request, recipe, source, test, work_dir))
    _scoring(plan, request, source, test)
    _schedule(plan, request, recipe, images, world_size)
    return plan
