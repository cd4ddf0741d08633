"""Fitting BatchNorm's statistics to the target, for a run without source images."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner
from torch import Tensor, nn

from ..errors import InputError
from .batch import View
from .model import unwrapped
from .probe import probe_views, watching


def move_statistics(predict: Callable[[View], Any], layers: Sequence[Any], views: Iterable[View], share: float) -> None:
    """Move the statistics of `layers` by `share` towards those of their inputs while `predict` reads the views.

    They move as the images come, so later layers are measured behind moved ones.
    """
    stored = {layer: (layer.running_mean.clone(), layer.running_var.clone()) for layer in layers}
    sums: dict[Any, Tensor] = {}

    def update(layer: nn.Module, inputs: tuple) -> None:
        values = inputs[0].transpose(0, 1).flatten(1).float()
        own = torch.stack([torch.full_like(values[:, 0], values.shape[1]), values.sum(1), values.square().sum(1)])
        count, first, second = sums[layer] = sums.get(layer, 0) + own
        mean, variance = first / count, (second / count - (first / count).square()).clamp(min=0)
        layer.running_mean.copy_(stored[layer][0].lerp(mean, share))
        layer.running_var.copy_(stored[layer][1].lerp(variance, share))

    with contextlib.ExitStack() as stack:
        for layer in layers:
            stack.enter_context(layer.register_forward_pre_hook(update))
        for weak in views:
            predict(weak)


@HOOKS.register_module()
class TargetCalibration(Hook):
    """For a run without labels. Before the first step, fits the BatchNorm layers that the config trains to the target.

    Their statistics then stay fixed, since self-training would take them all the way to those of its distorted views.

    Args:
        share: of the target in the new statistics. All of it would hide a real change, such as fewer objects.
        images: how many target images to measure.

    Example:
        custom_hooks = [dict(type='MeanTeacher'), dict(type='TargetCalibration', share=0.25)]
    """

    priority = 'HIGH'  # before the guard's first reading

    def __init__(self, share: float = 0.25, images: int = 32) -> None:
        if not 0 <= share <= 1:
            raise InputError(f"TargetCalibration's share is from 0 to 1, not {share}.")
        self.share, self.images = share, images

    def before_train(self, runner: Runner) -> None:
        model = unwrapped(runner).train()
        self._trained = {
            name: layer
            for name, layer in model.student.named_modules()
            if isinstance(layer, nn.modules.batchnorm._BatchNorm) and layer.training and layer.track_running_stats
        }
        if runner.iter or not self._trained:
            return
        layers = [model.teacher.get_submodule(name) for name in self._trained]
        with watching(model):
            views = probe_views(runner, self.images)
            move_statistics(lambda weak: model.outputs_on(weak).pseudo_labels(), layers, views, self.share)
        model.student.load_state_dict(model.teacher.state_dict(), strict=False)

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: dict | None = None) -> None:
        for layer in self._trained.values():
            layer.eval()
