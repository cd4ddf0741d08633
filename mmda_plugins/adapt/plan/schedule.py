"""How long an adaptation runs, under which rate schedule, and with which hooks."""

import math
from typing import NamedTuple

from mmengine.registry import HOOKS

from ...data.walk import kind, registered
from ...errors import InputError
from ..recipe import Recipe
from ..request import Request
from .streams import batch_size

# These, and their subclasses, average the model a second time, count epochs, or let validation labels steer the run.
DROPPED_HOOKS = {
    'EMAHook',
    'PipelineSwitchHook',
    'YOLOXModeSwitchHook',
    'SyncNormHook',
    'SetEpochInfoHook',
    'EarlyStoppingHook',
    'NumClassCheckHook',
}
WARM_UPS = ('LinearLR', 'ConstantLR', 'QuadraticWarmupLR')
TARGET_EPOCHS = 20  # passes over the target, within these bounds on the steps:
FEWEST_STEPS, MOST_STEPS = 1000, 40_000
SOURCE_FREE_SHARE = 0.2  # of those steps; with no labels to hold it, a model drifts the longer it trains
READINGS = 8  # of the health guard, after its first
SPACING = 50  # the fewest steps between two readings, which otherwise cost more than a short run's training


class Length(NamedTuple):
    steps: int
    burn_in: int

    @property
    def interval(self) -> int:
        """Between two looks at the target."""
        return max((self.steps - self.burn_in) // READINGS, SPACING)

    @property
    def saving(self) -> int:
        """Between two checkpoints."""
        return min(max(self.steps // 6, min(math.ceil(self.steps / 2), 2 * SPACING)), 1000)

    @property
    def readings(self) -> int:
        """Of the health guard: at the end of the burn-in, and after each interval."""
        return 1 + math.ceil((self.steps - self.burn_in) / self.interval)


def steps_per_epoch(user_entries: dict, images: int, world_size: int) -> int:
    given = (user_entries.get('train_dataloader') or {}).get('num_batch_per_epoch')
    return given or math.ceil(images / (batch_size(user_entries) * world_size))


def own_steps(user_entries: dict, images: int, world_size: int) -> int:
    """The length of the config's own schedule, in iterations."""
    schedule = user_entries.get('train_cfg') or {}
    if schedule.get('max_iters'):
        return int(schedule['max_iters'])
    if not schedule.get('max_epochs'):
        raise InputError('train_cfg has neither max_iters nor max_epochs; say how long to train with --steps.')
    return schedule['max_epochs'] * steps_per_epoch(user_entries, images, world_size)


def _schedules(recipe: Recipe, from_checkpoint: bool) -> tuple[float, float]:
    """The lengths of the run and its burn-in, in schedules. A checkpoint counts as one schedule of burn-in."""
    burn_in = recipe.length * recipe.burn_in
    done = min(1.0, 0.75 * burn_in) if from_checkpoint else 0.0
    return recipe.length - done, burn_in - done


def with_steps(recipe: Recipe, from_checkpoint: bool, steps: int) -> Length:
    whole, burn_in = _schedules(recipe, from_checkpoint)
    return Length(steps, round(steps * burn_in / whole))


def default_steps(
    user_entries: dict, request: Request, recipe: Recipe, source_images: int, target_images: int, world_size: int
) -> int:
    """`length` times the config's own schedule, but from a checkpoint no longer than the target calls for."""
    enough = min(
        max(TARGET_EPOCHS * target_images // (batch_size(user_entries) * world_size), FEWEST_STEPS), MOST_STEPS
    )
    if request.no_source:
        return round(SOURCE_FREE_SHARE * enough)
    steps = max(
        round(_schedules(recipe, bool(request.checkpoint))[0] * own_steps(user_entries, source_images, world_size)), 1
    )
    return min(steps, enough) if request.checkpoint and 'length' not in request.settings else steps


def rate_schedule(user_entries: dict, steps: int, epoch: int) -> list[dict]:
    """The config's own warm-up, for at most a fifth of the run, and then a cosine. `epoch` is in iterations."""
    first = dict((user_entries.get('param_scheduler') or [{}])[0])
    if kind(first) in WARM_UPS and 'end' in first and first.get('end_factor', 1) == 1:
        first.pop('convert_to_iter_based', None)
        end = first['end'] * (epoch if first.get('by_epoch', True) else 1)
        warm_up = dict(first, by_epoch=False, end=min(int(end), steps // 5))
    else:
        warm_up = dict(type='LinearLR', by_epoch=False, end=min(500, steps // 20), start_factor=0.01)
    if warm_up['end'] < 2:
        return [dict(type='CosineAnnealingLR', by_epoch=False, begin=0, end=steps)]
    return [warm_up, dict(type='CosineAnnealingLR', by_epoch=False, begin=warm_up['end'], end=steps)]


def schedule_entries(user_entries: dict, request: Request, length: Length, epoch: int) -> tuple[dict, list[str]]:
    seed = request.seed if request.seed is not None else (user_entries.get('randomness') or {}).get('seed')
    entries = dict(
        train_cfg=dict(
            _delete_=True, type='AdaptationLoop', max_iters=length.steps, **(dict(amp=True) if request.amp else {})
        ),
        param_scheduler=rate_schedule(user_entries, length.steps, epoch),
        # Labels never steer the run: the validation set is scored afterwards, for the report.
        val_cfg=None,
        val_dataloader=None,
        val_evaluator=None,
        randomness=dict(seed=seed or 0),
    )
    return ({**entries, 'resume': False} if user_entries.get('resume') else entries), []


def _kept_hooks(user_entries: dict) -> tuple[list[dict], list[str]]:
    kept, dropped, notes = [], [], []
    for config in user_entries.get('custom_hooks') or []:
        bases = getattr(registered(HOOKS, config), '__mro__', ())
        if DROPPED_HOOKS & {base.__name__ for base in bases}:
            dropped.append(kind(config))
            continue
        kept.append(config)
        if any(
            {'before_train_epoch', 'after_train_epoch'} & set(vars(base)) for base in bases if base.__name__ != 'Hook'
        ):
            notes.append(f'{kind(config)} acts at each epoch, and the whole adaptation counts as epoch 0.')
    if dropped:
        notes.append(f'Hooks that do not apply to adaptation are left out: {", ".join(dropped)}.')
    return kept, notes


def hook_entries(user_entries: dict, recipe: Recipe, length: Length) -> tuple[dict, list[str]]:
    (hooks, notes), (steps, burn_in) = _kept_hooks(user_entries), length
    accumulated = (user_entries.get('optim_wrapper') or {}).get('accumulative_counts', 1)
    momentum = round(min(max(1 - accumulated / (recipe.averaging * steps), 0.9), 0.9996), 4)
    # The ramp forgets the first weights quickly, which is right only while labels are being learned.
    ramp = dict(ramp=True) if recipe.burn_in else {}
    hooks.append(dict(type='MeanTeacher', momentum=momentum, burn_in=burn_in if recipe.uses_target else 0, **ramp))
    for hook in recipe.hooks:
        hooks.append({'interval': length.interval, **hook} if kind(hook) == 'HealthGuard' else hook)
    saving, logging = max(length.saving // accumulated, 1) * accumulated, max(min(steps // 50, 50), 1)
    default_hooks = dict(
        checkpoint=dict(_delete_=True, type='AtomicCheckpointHook', by_epoch=False, interval=saving, max_keep_ckpts=1),
        logger=dict(type='LoggerHook', interval=logging, log_metric_by_epoch=False),
    )
    log_processor = dict(by_epoch=False, window_size=logging)
    return dict(custom_hooks=hooks, default_hooks=default_hooks, log_processor=log_processor), notes
