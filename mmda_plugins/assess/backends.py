"""Sending a comparison to the config's TensorBoard, or other visualisation backend."""

import copy
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from mmengine.registry import VISBACKENDS
from mmengine.visualization import LocalVisBackend

from ..data import journal
from ..inputs.user_config import UserConfig
from .comparison import Comparison

FOLDER = 'vis_data'


def _scalars(comparison: Comparison) -> Iterator[tuple[str, int, float]]:
    """Each score's tag, step and value: step 0 is before, and step 1 after."""
    for part, scored in comparison.scored_sets().items():
        for score in scored.scores:
            for when, values in comparison.by_class(score).items():
                for name, value in values.items():
                    if math.isfinite(value):
                        yield f'{part}/{score.name}/{name}', int(when == 'after'), value
    if comparison.before:
        yield f'target/changed {comparison.changes.unit}', 1, comparison.changes.overall.changed


def publish(user_config: UserConfig, comparison: Comparison, sheet: np.ndarray, folder: Path) -> list[str]:
    """Whatever `save_dir` the config names, files go under `folder`. Returns a note for each backend that failed."""
    configs = (user_config.entries.get('visualizer') or {}).get('vis_backends') or []
    failures, earlier = [], set((folder / FOLDER).rglob('*'))
    for config in [configs] if isinstance(configs, dict) else configs:
        try:
            backend = VISBACKENDS.build({**copy.deepcopy(config), 'save_dir': str(folder / FOLDER)})
            if type(backend) is LocalVisBackend:  # scores.json and before_after.jpg are the local copies
                continue
            for tag, step, value in sorted(_scalars(comparison), key=lambda row: row[1]):
                backend.add_scalar(tag, value, step)
            backend.add_image('target/before_after', np.ascontiguousarray(sheet[..., ::-1]), 1)
            backend.close()
        except Exception as error:  # a service that is down, or not installed, must not cost the report
            failures.append(f'The scores did not reach {config.get("type")}: {type(error).__name__}: {error}')
    for path in set((folder / FOLDER).rglob('*')) - earlier:
        if path.is_file():
            journal.note(path, path)
    return failures
