"""How long an adaptation runs, at what rate, and under which hooks."""

import math

import torch

from ..data.walk import kind
from ..errors import InputError
from .recipe import Recipe
from .request import Plan, Request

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


def own_steps(stock: dict, images: int, world_size: int) -> int:
    """The length of the config's own schedule, in iterations."""
    schedule = stock.get('train_cfg') or {}
    if schedule.get('max_iters'):
        return int(schedule['max_iters'])
    if not schedule.get('max_epochs'):
        raise InputError('train_cfg has neither max_iters nor max_epochs; say how long to train with --steps.')
    return schedule['max_epochs'] * math.ceil(images / (stock['train_dataloader'].get('batch_size', 1) * world_size))


def rate_schedule(stock: dict, steps: int) -> list[dict]:
    """The config's own warm-up, if it has one and it fits, and then a cosine to the end."""
    given = stock.get('param_scheduler') or []
    first = given if isinstance(given, dict) else (given or [{}])[0]
    warms = kind(first) == 'LinearLR' and not first.get('by_epoch', True) and 'end' in first
    warm_up = min(first['end'] if warms else 500, steps // (5 if warms else 20))
    if warm_up < 2:
        return [dict(type='CosineAnnealingLR', by_epoch=False, begin=0, end=steps)]
    return [
        dict(
            type='LinearLR',
            by_epoch=False,
            end=warm_up,
            start_factor=first.get('start_factor', 1 / 3) if warms else 0.01,
        ),
        dict(type='CosineAnnealingLR', by_epoch=False, begin=warm_up, end=steps),
    ]


def plan_schedule(plan: Plan, request: Request, recipe: Recipe, images: int, world_size: int) -> None:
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
    momentum = round(min(max(1 - accumulated / (recipe.averaging * steps), 0.9), 0.9996), 4)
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
