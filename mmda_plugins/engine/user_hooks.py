"""Showing a user's hooks the model that they were written for."""

import functools
from collections.abc import Callable
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..errors import InputError
from .attributes import replaced
from .model import TeacherStudent

STAGES = [
    f'{when}_{what}' for when in ('before', 'after') for what in ('run', 'train', 'train_epoch', 'train_iter', 'val')
] + ['before_val_epoch', 'after_val_epoch']
# torch's `parameters`, `modules`, `children`, `buffers` and `apply` all go through these.
LISTINGS = ('named_parameters', 'named_modules', 'named_children', 'named_buffers')


def _on_the_student(hook: Hook, stage: Callable, model: TeacherStudent, *args: Any, **kwargs: Any) -> Any:
    with replaced(model, **{name: getattr(model.student, name) for name in LISTINGS}):
        try:
            return stage(*args, **kwargs)
        except KeyError as error:
            if 'data_batch' in kwargs and error.args in (('inputs',), ('data_samples',)):
                raise InputError(
                    f'The hook {type(hook).__name__} reads data_batch[{error}], and an adaptation has a batch for each '
                    f"stream. Have it read data_batch['source'][{error}], or take it out of custom_hooks."
                ) from error
            raise


def show_hooks_the_student(runner: Runner, model: TeacherStudent) -> None:
    """While a user's hook runs, the model lists the student's layers and weights, under their names in plain training.

    A hook that freezes every parameter named 'backbone.*' would otherwise find none.
    """
    for hook in runner.hooks:
        for stage in STAGES:
            own = getattr(hook, stage)
            if getattr(own, '__module__', '').partition('.')[0] not in ('mmengine', 'mmda_plugins'):
                setattr(hook, stage, functools.partial(_on_the_student, hook, own, model))
