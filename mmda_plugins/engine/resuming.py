"""Making a resumed run follow its config. mmengine would put back the checkpoint's rates, schedules and seed."""

import warnings
from collections.abc import Iterator
from typing import Any

from mmengine.optim import BaseOptimWrapper, OptimWrapperDict
from mmengine.runner import Runner

from .model import unwrapped

PROGRESS = ('last_step', '_global_step', '_last_value')  # of a scheduler's state; the rest are its settings


def _wrappers(runner: Runner) -> dict[str, Any]:
    wrapper = runner.optim_wrapper
    return dict(wrapper.items()) if isinstance(wrapper, OptimWrapperDict) else {'': wrapper}


def _flat(schedulers: Any) -> list:
    """Schedulers or their states, which for several optimizers are listed by name."""
    return [one for own in schedulers.values() for one in own] if isinstance(schedulers, dict) else schedulers or []


def optimizer_layout(runner: Runner) -> dict[str, dict]:
    """Each optimizer's type and its parameters' names, since its own state only numbers them."""
    names = {id(parameter): name for name, parameter in unwrapped(runner).named_parameters()}
    return {
        name: dict(
            type=type(wrapper.optimizer).__name__,
            parameters=[names.get(id(one), '') for group in wrapper.optimizer.param_groups for one in group['params']],
        )
        for name, wrapper in _wrappers(runner).items()
    }


def _settings(groups: list[dict], schedulers: list[dict]) -> Iterator[dict]:
    for group in groups:
        varying = ('param_names', 'lr') if 'side_lr' in group else ('param_names',)
        yield {key: value for key, value in group.items() if f'initial_{key}' not in group and key not in varying}
    for state in schedulers:
        # One that follows a validation score keeps more state than PROGRESS, and cannot be replayed.
        yield {} if 'patience' in state else {key: value for key, value in state.items() if key not in PROGRESS}


def _carried_state(saved: dict, live: dict, old: dict | None, new: dict) -> dict:
    """The saved moments under the live optimizer's numbers; none if it is another kind of optimizer."""
    kinds = [[(bool(group.get('amsgrad')), 'betas' in group) for group in one['param_groups']] for one in (saved, live)]
    if kinds[0][0] != kinds[1][0] or old and old['type'] != new['type']:
        return {}
    if old is None:  # saved without `AtomicCheckpointHook`'s layout
        numbers = [[group['params'] for group in one['param_groups']] for one in (saved, live)]
        return saved['state'] if numbers[0] == numbers[1] else {}
    by_name = {old['parameters'][number]: state for number, state in saved['state'].items()}
    return {number: by_name[name] for number, name in enumerate(new['parameters']) if name in by_name}


def _replay(schedulers: list, steps: int, epochs: int) -> None:
    """Bring fresh schedulers, and so the rates, to where they would be had the run begun with them."""
    for by_epoch, count in ((False, steps), (True, epochs)):
        due = [one for one in schedulers if one.by_epoch == by_epoch and not getattr(one, 'need_val_args', False)]
        for _ in range(count):
            for scheduler in due:
                scheduler.step()


def follow_config(runner: Runner, checkpoint: dict) -> None:
    """Change `checkpoint`, which `runner` is about to resume from, to hold the settings of the runner's config."""
    if (seed := runner._randomness_cfg.get('seed')) is not None:
        checkpoint['meta']['seed'] = seed
    if 'optimizer' not in checkpoint or not isinstance(runner.optim_wrapper, BaseOptimWrapper):
        return
    wrappers, schedulers = _wrappers(runner), _flat(runner.param_schedulers)
    saved = {name: checkpoint['optimizer'][name] if name else checkpoint['optimizer'] for name in wrappers}
    for name, wrapper in wrappers.items():  # mixed precision may have been turned on or off
        scaler = saved[name].pop('loss_scaler', None)
        if (fresh := wrapper.state_dict().get('loss_scaler')) is not None:
            saved[name]['loss_scaler'] = scaler or fresh
    old_layout, layout = checkpoint.get('optimizer_layout', {}), optimizer_layout(runner)
    before = _settings(
        [group for state in saved.values() for group in state['param_groups']],
        _flat(checkpoint.get('param_schedulers')),
    )
    now = _settings(
        [group for wrapper in wrappers.values() for group in wrapper.state_dict()['param_groups']],
        [scheduler.state_dict() for scheduler in schedulers],
    )
    if list(before) == list(now) and old_layout in ({}, layout):
        return
    with warnings.catch_warnings():
        warnings.filterwarnings('ignore', 'Detected call of `scheduler.step')  # with no optimizer step before it
        _replay(schedulers, checkpoint['meta']['iter'], checkpoint['meta']['epoch'])
    for name, wrapper in wrappers.items():
        live = wrapper.state_dict()
        live.pop('loss_scaler', None)
        live['state'] = _carried_state(saved[name], live, old_layout.get(name), layout[name])
        saved[name].pop('base_param_settings', None)
        saved[name].update(live)
    checkpoint.pop('param_schedulers', None)
