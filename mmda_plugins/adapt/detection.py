"""What `mmda adapt` does differently for a detector."""

from typing import Any

import cv2
import numpy as np

from ..data.walk import kind, nested
from ..det import SoftDistillHead
from ..det.detector import box_classes as count_classes
from .drawing import colour_of
from .recipe import Recipe

__all__ = ['count_classes']
NAME, WRAPPER, NETWORK, UNIT = 'det', 'UnbiasedMeanTeacher', 'detector', 'pseudo-boxes'
SHOWN_ABOVE = 0.3  # the score from which the report draws a box, as in mmdet's demos


def geometry(recipe: Recipe) -> list[dict]:
    """Geometric augmentation for the source and for the student's view."""
    return [dict(type='RandomZoom', factors=(round(1 / recipe.zoom, 2), recipe.zoom))] if recipe.zoom > 1 else []


def views(train: list[dict], test: list[dict], strong: list[dict], recipe: Recipe) -> dict:
    """The teacher reads the target as the model is tested, flipped only if the config trains with flips."""
    steps = [step for step in test[1:] if not kind(step).startswith('Pack')]
    flips = [step for step in nested(train) if kind(step) == 'RandomFlip'][:1]
    late = [step for step in steps if kind(step) == 'Normalize']
    if recipe.umt:
        strong = [
            dict(type='RandomCropOrPad'),
            dict(type='StrongColour', hue=0.05, prob=1.0, grey_prob=0.0, blur_prob=0.0),
        ]
    return dict(
        type='DetViews',
        shared=[step for step in steps if step not in late] + flips,
        teacher=late,
        student=geometry(recipe) + strong + late,
    )


def model_options(network: Any, model: dict, recipe: Recipe, notes: list[str]) -> dict:
    """The wrapper's arguments. `model` may be changed."""
    softmax = hasattr(network, 'roi_head') or not getattr(network.bbox_head.loss_cls, 'use_sigmoid', False)
    # Heads trained with a focal loss give far lower scores for the same certainty.
    distill = dict(
        type='CrossDomainDistillHead',
        loss_weight=recipe.weight,
        score_thr=(0.8 if softmax else 0.4) if recipe.threshold is None else recipe.threshold,
        regress=recipe.regress,
    )
    if recipe.soft and SoftDistillHead.fits(network):
        distill['type'] = 'SoftDistillHead'
    if recipe.umt and SoftDistillHead.fits(network):
        model['roi_head']['type'] = 'ConfidenceBranchRoIHead'
    elif recipe.umt:
        notes.append('The confidence branch needs a StandardRoIHead, so this is UMT-SCA, without it.')
    return dict(distill=distill)


def draw(image: np.ndarray, result: Any, scale: float, classes: list[str]) -> np.ndarray:
    """`image`, which is the original at `scale`, with the result's boxes."""
    image, found = image.copy(), result.pred_instances.cpu()
    for item in found[found.scores > SHOWN_ABOVE]:
        left, top, right, bottom = (item.bboxes[0] * scale).round().int().tolist()
        cv2.rectangle(image, (left, top), (right, bottom), colour_of(int(item.labels))[::-1], 2)
    return image


def class_scores(metrics: dict[str, float], classes: list[str]) -> tuple[str, dict[str, float]]:
    """The headline metric's name and, in percent, its value under 'all' and for each class."""
    for title, headline, each in (
        ('COCO mAP', 'coco/bbox_mAP', 'coco/{}_precision'),
        ('VOC AP50', 'pascal_voc/mAP', 'pascal_voc/AP.{}'),
    ):
        if headline in metrics:
            # With masks scored too, mmdet's per-class figures are the masks'.
            per_class = [] if 'coco/segm_mAP' in metrics else classes
            return title, {
                'all': 100 * metrics[headline],
                **{name: 100 * metrics.get(each.format(name), np.nan) for name in per_class},
            }
    return 'score', dict(metrics) or {'all': 0.0}
