"""One optimizer for the student and its side networks, made from the user's own `optim_wrapper` config."""

import contextlib
import copy
import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from mmengine.optim import AmpOptimWrapper, OptimWrapper, build_optim_wrapper
from mmengine.registry import OPTIM_WRAPPERS
from torch import Tensor, nn

from ..errors import InputError
from .precision import half_type
from .ranks import GradientAverage, on_any_rank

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


class StudentOptimWrapper(OptimWrapper):
    """mmengine's wrapper, with mixed precision on any device, and with gradients averaged over the ranks.

    A step whose loss is not finite on some rank, or whose scaled gradients overflow, is skipped on all of them. The
    side networks' parameter groups are kept from the user's schedulers and clipping, which act on all groups.
    """

    device: str
    half_type: torch.dtype | None
    loss_scaler: Any  # a GradScaler under float16, and otherwise None
    fixed_scale: float | None
    average: GradientAverage
    grad_norm: Tensor | None = None
    loss_was_finite = True  # in the last iteration
    stepped = False  # whether the last iteration changed the weights

    def _groups(self, side: bool) -> list[dict]:
        return [group for group in self.optimizer.param_groups if ('side_lr' in group) == side]

    def _weights(self) -> list[Tensor]:
        return [weight for group in self.optimizer.param_groups for weight in group['params']]

    @property
    def param_groups(self) -> list[dict]:
        return self._groups(side=False) + ([self.base_param_settings] if self.base_param_settings else [])

    @contextlib.contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with torch.autocast(self.device, self.half_type) if self.half_type else contextlib.nullcontext():
            yield

    def update_params(self, loss: Tensor, step_kwargs: Any = None, zero_kwargs: Any = None) -> None:
        self.loss_was_finite, self.stepped, self.grad_norm = not on_any_rank(not loss.isfinite()), False, None
        loss = self.scale_loss(loss)
        self._inner_count += 1
        loss = self.average.watched(loss, self._weights(), self.loss_was_finite, self.should_update())
        if self.loss_was_finite and loss.requires_grad:
            (self.loss_scaler.scale(loss) if self.loss_scaler else loss).backward()
        if self.should_update():
            if self.loss_was_finite:
                self.average.finish()
                self.step()
            self.zero_grad()
            self.average.prepare()

    def step(self, **kwargs: Any) -> None:
        if not (gradients := [weight.grad for weight in self._weights() if weight.grad is not None]):
            return
        if self.loss_scaler:
            self.loss_scaler.unscale_(self.optimizer)
            self.loss_scaler.update(self.fixed_scale)
            if not torch.stack(torch._foreach_norm(gradients)).isfinite().all():
                return
        done = (self._inner_count - 1) / self._max_counts if self._max_counts > 0 else 0
        for group in self._groups(side=True):
            group['lr'] = group['side_lr'] * (1 - done) ** group['side_power']
            if group['side_max_norm']:
                torch.nn.utils.clip_grad_norm_(group['params'], group['side_max_norm'])
        if self.clip_grad_kwargs:
            student = [p for group in self._groups(side=False) for p in group['params'] if p.grad is not None]
            self.grad_norm = self.clip_func(student, **self.clip_grad_kwargs)  # the loop logs it after the step
        self.optimizer.step(**kwargs)
        self.stepped = True

    def state_dict(self) -> dict:
        return {**super().state_dict(), **(dict(loss_scaler=self.loss_scaler.state_dict()) if self.loss_scaler else {})}

    def load_state_dict(self, state_dict: dict) -> None:
        if (scaler := state_dict.pop('loss_scaler', None)) and self.loss_scaler:
            self.loss_scaler.load_state_dict(scaler)
        super().load_state_dict(state_dict)
        for parameter, state in self.optimizer.state.items():  # fused kernels assume the parameter's layout
            for key, value in state.items():
                if torch.is_tensor(value) and value.dim() == 4 and value.shape == parameter.shape:
                    state[key] = torch.empty_like(parameter).copy_(value)


def _merged(groups: list[dict]) -> list[dict]:
    """mmengine makes a group per parameter; groups with equal settings become one, which steps in one call."""
    merged: dict[str, dict] = {}
    for group in groups:
        settings = {key: value for key, value in group.items() if key not in ('params', 'param_names')}
        merged.setdefault(repr(settings), dict(settings, params=[]))['params'] += group['params']
    return list(merged.values())


def _loss_scaler(device: str, loss_scale: Any) -> Any:
    """As `AmpOptimWrapper` reads `loss_scale`: 'dynamic', a fixed number, or a GradScaler's arguments."""
    options = (
        {} if loss_scale == 'dynamic' else loss_scale if isinstance(loss_scale, dict) else dict(init_scale=loss_scale)
    )
    return (
        torch.amp.GradScaler(device, **options) if torch.__version__ >= '2.3' else torch.cuda.amp.GradScaler(**options)
    )


def build_student_optim(model: Any, config: dict, amp: bool | str = False) -> StudentOptimWrapper:
    """Build `config` on the student alone, so that `paramwise_cfg` and constructors see the plain names."""
    config, device = copy.deepcopy(config), next(model.parameters()).device.type
    optimizer = config.get('optimizer')
    if optimizer is None:
        raise InputError('Adaptation needs one optimizer: optim_wrapper has no `optimizer`.')
    kind = config.pop('type', OptimWrapper)
    kind = OPTIM_WRAPPERS.get(kind) if isinstance(kind, str) else kind
    if kind not in (OptimWrapper, AmpOptimWrapper):
        raise InputError(
            f'Adaptation works with OptimWrapper and AmpOptimWrapper, not {getattr(kind, "__name__", kind)}.'
        )
    loss_scale, dtype = config.pop('loss_scale', 'dynamic'), config.pop('dtype', None)
    if kind is AmpOptimWrapper and not isinstance(amp, str):
        amp = str(dtype).removeprefix('torch.') if dtype and device != 'cpu' else True
    can_fuse = torch.__version__ >= '2.4' and device in ('cpu', 'cuda')
    if optimizer['type'] in FUSABLE and can_fuse and 'foreach' not in optimizer:
        optimizer.setdefault('fused', True)
    wrapper = build_optim_wrapper(model.student, dict(config, type='OptimWrapper'))
    optimizer = wrapper.optimizer
    if type(optimizer).__module__.startswith('torch.optim.'):
        optimizer.param_groups = _merged(optimizer.param_groups)
    for term in model.terms:
        if list(term.parameters()):
            side = term.optim
            rate = side.sgd_lr if isinstance(optimizer, torch.optim.SGD) else side.lr
            betas = dict(betas=tuple(side.betas)) if 'betas' in inspect.signature(type(optimizer)).parameters else {}
            settings = dict(side_lr=rate, side_power=side.power, side_max_norm=side.max_norm)
            optimizer.add_param_group(
                dict(params=list(term.parameters()), lr=rate, weight_decay=0.0, **betas, **settings)
            )
    wrapper.__class__ = StudentOptimWrapper  # keeps whatever the user's constructor set up
    wrapper.device, wrapper.half_type = device, half_type(amp, device)
    wrapper.loss_scaler = _loss_scaler(device, loss_scale) if wrapper.half_type == torch.float16 else None
    wrapper.fixed_scale = loss_scale if isinstance(loss_scale, float) else None
    wrapper.average = GradientAverage(list(model.parameters()))
    return wrapper
