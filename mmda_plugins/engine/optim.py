"""One optimizer for the student and its side networks, made from the user's own `optim_wrapper` config."""

import copy
import inspect
from dataclasses import dataclass
from typing import Any

import torch
from mmengine.optim import AmpOptimWrapper, OptimWrapper, build_optim_wrapper

from ..errors import InputError

FUSABLE = ('Adam', 'AdamW')


@dataclass
class SideOptim:
    """How a side network (a discriminator) is trained, whatever the student's settings. It has no weight decay.

    Args:
        lr: the rate under an optimizer of the Adam family, or any other that adapts its steps.
        betas: under the Adam family.
        sgd_lr: the rate under SGD, whose momentum is then the student's.
        power: the rate at iteration i of n is lr * (1 - i / n) ** power.
        max_norm: clip the gradient's norm to this; None for no clipping.
    """

    lr: float = 1e-4
    betas: tuple[float, float] = (0.9, 0.99)
    sgd_lr: float = 1e-2
    power: float = 0.9
    max_norm: float | None = None


class _SideGroups:
    """Keeps the side networks' parameter groups from stock schedulers and clipping, which act on all groups."""

    optimizer: Any
    base_param_settings: dict | None
    clip_grad_kwargs: dict | None
    _inner_count: int
    _max_counts: int

    def _groups(self, side: bool) -> list[dict]:
        return [group for group in self.optimizer.param_groups if ('side_lr' in group) == side]

    @property
    def param_groups(self) -> list[dict]:
        return self._groups(side=False) + ([self.base_param_settings] if self.base_param_settings else [])

    def step(self, **kwargs: Any) -> None:
        done = (self._inner_count - 1) / self._max_counts if self._max_counts > 0 else 0
        for group in self._groups(side=True):
            group['lr'] = group['side_lr'] * (1 - done) ** group['side_power']
        super().step(**kwargs)  # type: ignore[misc]

    def _clip_grad(self: Any) -> None:
        student = [p for group in self._groups(side=False) for p in group['params'] if p.grad is not None]
        if self.clip_student and student:
            self.grad_norm = self.clip_func(student, **self.clip_grad_kwargs)  # the loop logs it after the step
        for group in self._groups(side=True):
            if group['side_max_norm']:
                torch.nn.utils.clip_grad_norm_(group['params'], group['side_max_norm'])

    def load_state_dict(self, state_dict: dict) -> None:
        super().load_state_dict(state_dict)  # type: ignore[misc]
        for parameter, state in self.optimizer.state.items():  # fused kernels assume the parameter's layout
            for key, value in state.items():
                if torch.is_tensor(value) and value.dim() == 4 and value.shape == parameter.shape:
                    state[key] = torch.empty_like(parameter).copy_(value)


class StudentOptimWrapper(_SideGroups, OptimWrapper):
    pass


class StudentAmpOptimWrapper(_SideGroups, AmpOptimWrapper):
    pass


def _merged(groups: list[dict]) -> list[dict]:
    """mmengine makes a group per parameter; groups with equal settings become one, which steps in one call."""
    merged: dict[str, dict] = {}
    for group in groups:
        settings = {key: value for key, value in group.items() if key not in ('params', 'param_names')}
        merged.setdefault(repr(settings), dict(settings, params=[]))['params'] += group['params']
    return list(merged.values())


def build_student_optim(model: Any, config: dict) -> OptimWrapper:
    """Build `config` on the student alone, so that `paramwise_cfg` and constructors see the stock names."""
    config = copy.deepcopy(config)
    optimizer = config.get('optimizer')
    if optimizer is None:
        raise InputError('Adaptation needs one optimizer: optim_wrapper has no `optimizer`.')
    can_fuse = torch.__version__ >= '2.4' and next(model.parameters()).device.type in ('cpu', 'cuda')
    if optimizer['type'] in FUSABLE and can_fuse and 'foreach' not in optimizer:
        optimizer.setdefault('fused', True)
    wrapper = build_optim_wrapper(model.student, config)
    subclass = {OptimWrapper: StudentOptimWrapper, AmpOptimWrapper: StudentAmpOptimWrapper}.get(type(wrapper))
    if subclass is None:
        raise InputError(f'Adaptation works with OptimWrapper and AmpOptimWrapper, not {type(wrapper).__name__}.')
    optimizer = wrapper.optimizer
    if type(optimizer).__module__.startswith('torch.optim.'):
        optimizer.param_groups = _merged(optimizer.param_groups)
    clip = wrapper.clip_grad_kwargs
    for network in model.side_networks():
        side = network.optim
        rate = side.sgd_lr if isinstance(optimizer, torch.optim.SGD) else side.lr
        betas = dict(betas=tuple(side.betas)) if 'betas' in inspect.signature(type(optimizer)).parameters else {}
        optimizer.add_param_group(
            dict(
                params=list(network.parameters()),
                lr=rate,
                weight_decay=0.0,
                **betas,
                side_lr=rate,
                side_power=side.power,
                side_max_norm=side.max_norm,
            )
        )
        if side.max_norm and not clip:
            wrapper.clip_grad_kwargs = dict(side_only=True)  # so that a step unscales and then calls _clip_grad
    wrapper.__class__ = subclass  # keeps whatever the user's constructor set up
    wrapper.clip_student, wrapper.grad_norm = bool(clip), None
    return wrapper
