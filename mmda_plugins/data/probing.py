"""Learning what a pipeline step does by running it on a made-up image, rather than from its name."""

import copy
import enum
from typing import Any

import numpy as np
from mmcv.transforms import Compose

from .seeding import seeded

STEPS = 4000  # a side, in which a position is told; every code is then exact in float32
FIRST_CODE = 256  # above any value that a transform pads a label map with
TRIALS = 4
SIDE = 160  # of the made-up image, at most


class Effect(enum.Flag):
    NONE = 0
    MOVES_PIXELS = enum.auto()
    CHANGES_VALUES = enum.auto()
    NEEDS_LABELS = enum.auto()  # it loads or changes labels, or mixes labelled images


def position_codes(height: int, width: int) -> np.ndarray:
    """Each pixel's place in the frame, as a float32 code. As a label map, it follows the image through a pipeline."""
    rows, columns = ((2 * np.arange(side) + 1) * STEPS // (2 * side) for side in (height, width))
    return np.add.outer(np.float32(rows * STEPS + FIRST_CODE), np.float32(columns))


def _always(config: Any) -> Any:
    """The config with each chance of being applied made a certainty."""
    if isinstance(config, dict):
        return {
            key: 1.0 if key in ('prob', 'p') and isinstance(value, float) and value else _always(value)
            for key, value in config.items()
        }
    return type(config)(map(_always, config)) if isinstance(config, list | tuple) else config


def _applied(transform: Any, image: np.ndarray, trial: int) -> dict:
    size = image.shape[:2]
    given = dict(
        img=image.copy(), img_shape=size, ori_shape=size, gt_seg_map=position_codes(*size), seg_fields=['gt_seg_map']
    )
    with seeded('probe', trial):
        return transform(given) or given


def effect_of(step: dict, like: np.ndarray) -> Effect:
    """What `step` does to an image of the type, range and channels of `like`, and to its label map."""
    like = like[:SIDE, :SIDE]
    low, high = float(like.min()), max(float(like.max()), float(like.min()) + 16)
    noise = np.random.default_rng(0).uniform(low, high, like.shape).astype(like.dtype)
    flat, codes, effect = np.broadcast_to(noise[:1, :1], like.shape), position_codes(*like.shape[:2]), Effect.NONE
    transform = Compose([_always(copy.deepcopy(step))])
    for trial in range(TRIALS):
        try:
            made = _applied(transform, noise, trial)
        except Exception:  # whatever a step raises when it lacks labels, or other images
            return Effect.NEEDS_LABELS
        same_image, same_map = np.array_equal(made['img'], noise), np.array_equal(made['gt_seg_map'], codes)
        more_labels = any(key.startswith('gt_') and key != 'gt_seg_map' for key in made)
        if more_labels or same_image and not same_map:
            return Effect.NEEDS_LABELS
        if not same_map:
            made = _applied(transform, flat, trial)
            inside = made['img'][made['gt_seg_map'] >= FIRST_CODE]
            kept = np.allclose(np.median(inside, 0), flat[0, 0], atol=(high - low) / 200) if len(inside) else True
            effect |= Effect.MOVES_PIXELS if kept else Effect.MOVES_PIXELS | Effect.CHANGES_VALUES
        elif not same_image:
            effect |= Effect.CHANGES_VALUES
    return effect


def geometry_of(step: Any, like: np.ndarray) -> Any:
    """The step, or the part of a step that wraps others, which changes no values and needs no labels; or None."""
    if isinstance(step, list):
        return [kept for part in step if (kept := geometry_of(part, like)) is not None]
    if not isinstance(inner := step.get('transforms'), list):
        return step if effect_of(step, like) in (Effect.NONE, Effect.MOVES_PIXELS) else None
    if any(isinstance(part, list) for part in inner):  # a choice between lists, which keeps their number
        return dict(step, transforms=[geometry_of(part if isinstance(part, list) else [part], like) for part in inner])
    alone = {key: value for key, value in step.items() if not (key == 'prob' and isinstance(value, list))}
    kept = [
        part for part in inner if effect_of(dict(alone, transforms=[part]), like) in (Effect.NONE, Effect.MOVES_PIXELS)
    ]
    return step if kept == inner else dict(alone, transforms=kept) if kept else None
