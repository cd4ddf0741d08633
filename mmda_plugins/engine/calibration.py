"""Without source images, BatchNorm's statistics are all that is known of the source. Here the target meets them."""

import contextlib
from collections.abc import Sequence
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from torch import Tensor, nn

from ..errors import InputError
from .batch import View
from .model import unwrapped
from .probe import probe_views, watching

Moments = tuple[Tensor, Tensor]  # each channel's mean and variance
NEARER = 0.5  # of the distance: the negatives must fit clearly better, since on a plain texture both fit alike
COMPARED = 8  # images that decide this
NEGATED = (
    'The target looks like a negative of the images that the model was trained on, so the sign of its first filters is '
    'turned. The adapted model will not work on those images.'
)


def distance(one: Moments, other: Moments, eps: float = 1e-5) -> float:
    """The channels' mean of (m - m')² / (v + v') + log(sqrt(v / v'))²."""
    (mean, variance), (other_mean, other_variance) = ((m, v + eps) for m, v in (one, other))
    shift = (mean - other_mean).square() / (variance + other_variance)
    return float((shift + (variance / other_variance).log().square() / 4).mean())


def measure(model: Any, layers: Sequence[Any], views: Sequence[View], share: float = 0.0) -> float:
    """The mean `distance` of the teacher's `layers` from what they are given on the views.

    Their statistics move by `share` towards it as the images come, so later layers are measured behind moved ones.
    """
    stored = {layer: (layer.running_mean.clone(), layer.running_var.clone()) for layer in layers}
    sums: dict[Any, Tensor] = {}
    seen: dict[Any, Moments] = {}

    def look(layer: Any, inputs: tuple) -> None:
        values = inputs[0].transpose(0, 1).flatten(1).float()
        own = torch.stack([torch.full_like(values[:, 0], values.shape[1]), values.sum(1), values.square().sum(1)])
        count, first, second = sums[layer] = sums.get(layer, 0) + own
        seen[layer] = first / count, (second / count - (first / count).square()).clamp(min=0)
        layer.running_mean.copy_(stored[layer][0].lerp(seen[layer][0], share))
        layer.running_var.copy_(stored[layer][1].lerp(seen[layer][1], share))

    with contextlib.ExitStack() as stack:
        for layer in layers:
            stack.enter_context(layer.register_forward_pre_hook(look))
        for weak in views:
            model.labels(weak)
    return sum(distance(stored[layer], moments) for layer, moments in seen.items()) / max(len(seen), 1)


@torch.no_grad()
def negate(network: Any) -> None:
    """Make the network see each image as its negative, by turning the sign of the filters that read the image."""
    convs = [layer for layer in network.backbone.modules() if isinstance(layer, nn.Conv2d)]
    fewest = min((conv.in_channels for conv in convs), default=0)
    for conv in convs:
        if conv.in_channels == fewest:
            conv.weight.neg_()


@HOOKS.register_module()
class TargetCalibration(Hook):
    """For a run without labels. Before the first step, fits the BatchNorm layers that the config trains to the target.

    Their statistics then stay fixed, since self-training would take them all the way to those of its distorted views.
    If the target's negatives suit the stored statistics far better than the target does, the network is `negate`d.

    Args:
        share: of the target in the new statistics. All of it would hide a real change, such as fewer objects.
        images: how many target images to measure.
    """

    priority = 'HIGH'  # before the guard's first reading

    def __init__(self, share: float = 0.25, images: int = 32) -> None:
        if not 0 <= share <= 1:
            raise InputError(f"TargetCalibration's share is from 0 to 1, not {share}.")
        self.share, self.images, self.negated = share, images, False

    def before_save_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        checkpoint['negated'] = self.negated

    def after_load_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        self.negated = runner._resume and checkpoint.get('negated', False)

    def before_train(self, runner: Any) -> None:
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
            views = list(probe_views(runner, self.images))
            plain = measure(model, layers, views[:COMPARED])
            negate(model.teacher)
            if (negative := measure(model, layers, views[:COMPARED])) < NEARER * plain:
                self.negated = True
                runner.logger.warning(NEGATED)
            else:
                negate(model.teacher)
            runner.logger.info(f'BatchNorm is {plain:.3f} from the target, and {negative:.3f} from its negative.')
            measure(model, layers, views, self.share)
        model.student.load_state_dict(model.teacher.state_dict(), strict=False)

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        for layer in self._trained.values():
            layer.eval()
