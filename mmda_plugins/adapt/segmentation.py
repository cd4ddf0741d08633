"""What `mmda adapt` does differently for a segmentor."""

from typing import Any

import cv2
import numpy as np
import torch

from ..data.views import KEEP_PIXELS
from ..data.walk import kind
from ..seg.segmentor import pixel_classes as count_classes
from .drawing import colour_of
from .recipe import Recipe

__all__ = ['count_classes']
NAME, WRAPPER, NETWORK, UNIT = 'seg', 'MomentumSegmentor', 'segmentor', 'pixels'
NEEDS_LABELS = ('RandomMosaic', 'RandomCutOut', 'GenerateEdge')


def geometry(recipe: Recipe) -> list[dict]:
    return []  # segmentation configs bring their own scale jitter


def views(train: list[dict], test: list[dict], strong: list[dict], recipe: Recipe) -> dict:
    """Both views get the source's own scaling, cropping and flipping, and any fixed change that testing applies."""
    fixed = [step for step in test if kind(step) in KEEP_PIXELS]
    shared = [
        {key: value for key, value in step.items() if key != 'cat_max_ratio'}
        for step in train
        if not kind(step).startswith(('Load', 'Pack')) and kind(step) not in (*KEEP_PIXELS, *NEEDS_LABELS)
    ]
    return dict(type='SegViews', shared=shared, teacher=fixed, student=strong + fixed)


def model_options(network: Any, model: dict, recipe: Recipe, notes: list[str]) -> dict:
    options: dict[str, Any] = dict(
        teacher_stats=recipe.teacher_stats if recipe.use_target else 'student', dice=recipe.dice
    )
    if recipe.use_target:
        options['self_training'] = dict(
            loss_weight=recipe.weight,
            threshold=recipe.threshold or 0.0,
            layout=recipe.layout,
            soft=recipe.soft,
            class_mix=recipe.class_mix,
        )
    if recipe.adversarial and recipe.use_target:
        size = model.get('data_preprocessor', {}).get('size') or (256, 256)
        with torch.no_grad():
            stages = network.eval().backbone(torch.zeros(1, 3, *size))
        index = min(2, len(stages) - 1)
        options['discriminator'] = dict(in_index=index, in_channels=stages[index].shape[1])
    return options


def draw(image: np.ndarray, result: Any, scale: float, classes: list[str]) -> np.ndarray:
    labels = cv2.resize(
        result.pred_sem_seg.data[0].cpu().numpy().astype(np.uint8), image.shape[1::-1], interpolation=cv2.INTER_NEAREST
    )
    colours = np.array([colour_of(label)[::-1] for label in range(256)], np.uint8)
    return cv2.addWeighted(image, 0.45, colours[labels], 0.55, 0)


def class_scores(metrics: dict[str, float], classes: list[str]) -> tuple[str, dict[str, float]]:
    if 'mIoU' not in metrics:
        return 'score', {name: value for name, value in metrics.items() if not name.startswith('IoU.')}
    return 'mIoU', {
        'all': metrics['mIoU'],
        **{name[4:]: value for name, value in metrics.items() if name[:4] == 'IoU.'},
    }
