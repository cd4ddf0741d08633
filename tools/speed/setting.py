"""What the cases share."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np
import torch
from mmengine.config import Config
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS

from mmda_plugins import config_root
from mmda_plugins.engine import MeanTeacher
from mmda_plugins.engine.configs import load_config
from mmda_plugins.engine.optim import build_student_optim
from mmda_plugins.inputs.user_config import without_pretraining
from scenes import scene

Steps = tuple[Callable[[], object], Callable[[], object]]


@dataclass
class Setting:
    device: str
    amp: bool
    paper: bool  # the papers' models and image sizes, rather than the small ones
    folder: Path

    def config(self, small: str, paper: str) -> Config:
        config = load_config(config_root() / (paper if self.paper else small))
        config.model = without_pretraining(config.model)
        if 'optimizer' in config.optim_wrapper:
            config.optim_wrapper.optimizer.lr = 1e-9  # the weights, and so the work, stay the same from step to step
            config.optim_wrapper.type = 'AmpOptimWrapper' if self.amp else 'OptimWrapper'
        return config

    def build(self, model: dict) -> Any:
        torch.manual_seed(0)
        network = MODELS.build(copy.deepcopy(model))
        network.init_weights()
        return revert_sync_batchnorm(network).to(self.device).train()


def scenes(count: int, height: int, width: int, seed: int) -> list[tuple[torch.Tensor, np.ndarray, list]]:
    """Each scene's image (3, H, W), mask, and boxes with their classes."""
    random, made = np.random.default_rng(seed), []
    for _ in range(count):
        image, mask, objects = scene(random, murky=bool(seed % 2))
        scale = np.array([width / image.shape[1], height / image.shape[0]] * 2)
        made.append(
            (
                torch.from_numpy(cv2.resize(image, (width, height))).permute(2, 0, 1).contiguous(),
                cv2.resize(mask, (width, height), interpolation=cv2.INTER_NEAREST),
                [(label, (np.r_[outline.min(0), outline.max(0)] * scale).tolist()) for label, outline in objects],
            )
        )
    return made


def hooked_step(model: Any, wrapper: Any, hook: Any, batch: Callable[[], dict]) -> Callable[[], object]:
    """A step as a training loop makes it: `train_step`, then the averaging hook."""
    runner = SimpleNamespace(model=model, optim_wrapper=wrapper, iter=1)
    hook.before_train(runner)

    def step() -> None:
        model.train()
        model.train_step(batch(), wrapper)
        hook.after_train_iter(runner, 0)

    return step


def our_step(model: Any, config: Config, batch: Callable[[], dict]) -> Callable[[], object]:
    return hooked_step(model, build_student_optim(model, config.optim_wrapper), MeanTeacher(), batch)
