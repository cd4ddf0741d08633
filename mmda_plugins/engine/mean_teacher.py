"""Averaging the student into the teacher."""

import itertools
from typing import Any

import torch
import torch.distributed
from mmengine.dist import get_world_size
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner
from torch import Tensor, nn

from ..errors import InputError
from .model import ROLES, unwrapped


def ramped_momentum(momentum: float, updates: int) -> float:
    """min(m, (1 + n) / (10 + n)) after n updates, so that a short run forgets its first weights."""
    return min(momentum, (1 + updates) / (10 + updates))


def _pairs(teacher: dict[str, Tensor], student: dict[str, Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    return list(teacher.values()), [student[name] for name in teacher]


def _running_stats(network: nn.Module) -> list[Tensor]:
    return [
        stat
        for module in network.modules()
        if isinstance(module, nn.modules.batchnorm._BatchNorm) and module.track_running_stats
        for stat in (module.running_mean, module.running_var)
    ]


@HOOKS.register_module()
class MeanTeacher(Hook):
    """After each optimizer step, teacher = momentum * teacher + (1 - momentum) * student.

    Works with any model that has a `student` and a `teacher` of one shape. Floating-point buffers are averaged
    like the weights, and the others are copied.

    The teacher is the exponential moving average (EMA) of "Mean teachers are better role models" (Tarvainen and
    Valpola, 2017).

    Args:
        momentum: the teacher's share (mmdet's `MeanTeacherHook` takes the student's).
        burn_in: iterations in which the model learns from labelled images alone, and the teacher is a copy.
        ramp: average from the first step, through the burn-in too, with a momentum that grows to `momentum`.

    Example:
        custom_hooks = [dict(type='MeanTeacher', momentum=0.999, burn_in=2000)]
    """

    priority = 'ABOVE_NORMAL'  # before hooks that read or save the teacher

    def __init__(self, momentum: float = 0.99, burn_in: int = 0, ramp: bool = False) -> None:
        if not 0.5 <= momentum <= 1:
            raise InputError(f"momentum is the teacher's share, from 0.5 to 1, such as 0.999; not {momentum}.")
        if burn_in < 0:
            raise InputError(f'burn_in cannot be negative: {burn_in}.')
        self.momentum, self.burn_in, self.ramp = momentum, burn_in, ramp
        self._teacher_loaded = False

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        keys = checkpoint.get('state_dict', checkpoint)
        self._teacher_loaded = any(key.removeprefix('module.').startswith('teacher.') for key in keys)

    def before_train(self, runner: Runner) -> None:
        model = unwrapped(runner)
        if not (hasattr(model, 'student') and hasattr(model, 'teacher')):
            raise InputError(f'MeanTeacher needs a model with a student and a teacher, not {type(model).__name__}.')
        if not self._teacher_loaded:
            model.teacher.load_state_dict(model.student.state_dict())
        if hasattr(model, 'target_weight'):
            model.target_weight.burn_in = self.burn_in
        self._weights = list(
            zip(*_pairs(*(dict(getattr(model, role).named_parameters()) for role in ROLES)), strict=True)
        )
        self._moved = [not torch.equal(*pair) for pair in self._weights]

    @torch.no_grad()
    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: dict | None = None, outputs: dict | None = None
    ) -> None:
        wrapper = runner.optim_wrapper
        if not getattr(wrapper, 'stepped', wrapper.should_update()):  # skipped, or gradients are still accumulating
            return
        model = unwrapped(runner)
        self._share_stats(model)
        if self.ramp:
            momentum = ramped_momentum(self.momentum, runner.iter // wrapper._accumulative_counts)
        else:
            momentum = 0.0 if runner.iter < self.burn_in else self.momentum
        # A weight that has been frozen all along needs no averaging. A hook may unfreeze one at any step.
        self._moved = [
            moved or weight.requires_grad for moved, (_, weight) in zip(self._moved, self._weights, strict=True)
        ]
        teacher, student = map(list, zip(*itertools.compress(self._weights, self._moved), strict=True))
        counters = []
        if not (getattr(model, 'own_teacher_stats', False) and model.target_weight.value):
            for own, other in zip(
                *_pairs(*(dict(getattr(model, role).named_buffers()) for role in ROLES)), strict=True
            ):
                if own.is_floating_point():
                    teacher.append(own)
                    student.append(other)
                else:
                    counters.append((own, other))
        if not torch.stack(torch._foreach_norm(student)).isfinite().all():
            name = next((name for name, value in model.student.state_dict().items() if not value.isfinite().all()), '?')
            raise FloatingPointError(
                f'student.{name} is not finite after iteration {runner.iter + 1}. The teacher '
                'and the last checkpoint are untouched; lower the learning rate and resume.'
            )
        torch._foreach_lerp_(teacher, student, 1 - momentum)
        for own, other in counters:
            own.copy_(other)

    def _share_stats(self, model: Any) -> None:
        """Average plain BatchNorm's statistics over the ranks: DDP leaves each with its own."""
        stats = _running_stats(model.student) + _running_stats(model.teacher) if get_world_size() > 1 else []
        if stats:
            flat = torch.cat(stats).double()  # exact for statistics that are frozen, and so already equal
            torch.distributed.all_reduce(flat)
            flat = (flat / get_world_size()).float()
            torch._foreach_copy_(stats, flat.split([len(stat) for stat in stats]))
