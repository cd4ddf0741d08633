import contextlib
from typing import Any

from ...data.probing import Effect, effect_of, geometry_of
from ...engine.attributes import replaced
from ...seg.anatomy import pixel_classes
from .base import Pipelines, Task


class Segmentation(Task):
    name, wrapper, network_key, views_type = 'seg', 'MomentumSegmentor', 'segmentor', 'SegViews'

    def count_classes(self, network: Any) -> int:
        return pixel_classes(network)

    def shared_steps(self, pipelines: Pipelines) -> list[dict]:
        """Both views get the source's scaling, cropping and flipping, and any change of values that testing makes."""
        fixed = [step for step in pipelines.test if effect_of(step, pipelines.image) == Effect.CHANGES_VALUES]
        steps = [{key: value for key, value in step.items() if key != 'cat_max_ratio'} for step in pipelines.train]
        shared = [kept for step in steps if (kept := step if step in fixed else geometry_of(step, pipelines.image))]
        return shared + [step for step in fixed if step not in shared]

    def forced_labels(self, model: Any, present: bool) -> contextlib.AbstractContextManager:
        return replaced(model.labeller, threshold=0.0 if present else 2.0)
