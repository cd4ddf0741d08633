import contextlib
from typing import Any

import torch

from ...data.probing import Effect, effect_of, geometry_of
from ...engine.attributes import evaluating, replaced
from ...seg.anatomy import pixel_classes
from ..recipe import Recipe
from .base import Pipelines, Task


class Segmentation(Task):
    name, wrapper, network_key = 'seg', 'MomentumSegmentor', 'segmentor'

    def count_classes(self, network: Any) -> int:
        return pixel_classes(network)

    def geometry(self, network: Any, recipe: Recipe) -> list[dict]:
        return []  # segmentation configs bring their own scale jitter

    def views(self, network: Any, pipelines: Pipelines, appearance: list[dict], recipe: Recipe) -> dict:
        """Both views get the source's scaling, cropping and flipping, and any change of values that testing makes."""
        fixed = [step for step in pipelines.test if effect_of(step, pipelines.image) == Effect.CHANGES_VALUES]
        steps = [{key: value for key, value in step.items() if key != 'cat_max_ratio'} for step in pipelines.train]
        shared = [kept for step in steps if (kept := step if step in fixed else geometry_of(step, pipelines.image))]
        return dict(type='SegViews', shared=shared + [step for step in fixed if step not in shared], student=appearance)

    def model(self, network: Any, stock: dict, recipe: Recipe) -> tuple[dict, dict, list[str]]:
        if not recipe.use_target:
            return stock, dict(dice=recipe.dice), []
        options: dict[str, Any] = dict(teacher_stats=recipe.teacher_stats, dice=recipe.dice)
        options.update(dict(joint_batch=True) if recipe.joint_batch else {})
        options['self_training'] = dict(
            loss_weight=recipe.weight,
            threshold=recipe.threshold or 0.0,
            layout=recipe.layout,
            soft=recipe.soft,
            class_mix=recipe.class_mix,
            **(dict(sharpen=True) if recipe.sharpen else {}),
        )
        if recipe.adversarial:
            size = getattr(network.data_preprocessor, 'size', None) or (256, 256)
            with torch.no_grad(), evaluating(network):
                stages = network.backbone(torch.zeros(1, 3, *size))
            index = min(2, len(stages) - 1)
            options['discriminator'] = dict(in_index=index, in_channels=stages[index].shape[1])
        return stock, options, []

    def forced_labels(self, model: Any, present: bool) -> contextlib.AbstractContextManager:
        return replaced(model.labeller, threshold=0.0 if present else 2.0)
