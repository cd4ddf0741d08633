"""What the transforms of a pipeline do, learned by running them on a sample rather than from their names."""

import copy
import enum
import random
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from mmcv.transforms import BaseTransform, Compose
from mmengine.registry import TRANSFORMS

from ..errors import InputError
from .image_info import error_text
from .seeding import seeded
from .walk import full_pipeline, kind

LABEL_WORDS = re.compile('gt_|seg_|_map|instances|ann|label|mask')  # in the key that a transform misses
POSITIONS = 4000  # a side, in which a position is told; every code is then exact in float32
FIRST_CODE = 256  # above any value that a transform pads a label map with
TRIALS = 4
SIDE = 160  # of the made-up image, at most


class Trial(NamedTuple):
    """What one transform did to one sample."""

    results: dict | None  # None if it dropped the sample, or failed
    error: Exception | None
    draws: bool  # random numbers
    keeps_image: bool


def _generators() -> tuple:
    _, key, position, *_ = np.random.get_state()
    return random.getstate(), key.tobytes(), position, torch.get_rng_state().numpy().tobytes()


def try_transform(transform: Callable, results: dict, seed: tuple = ('trial',)) -> Trial:
    """Run a built transform on a copy of `results`, leaving the random generators as they were."""
    given = copy.deepcopy(results)
    image = given.get('img')
    with seeded(*seed):
        before = _generators()
        try:
            after = transform(given)
        except Exception as error:  # whatever the user's transform raises
            return Trial(None, error, _generators() != before, False)
        draws = _generators() != before
    return Trial(after, None, draws, after is None or after.get('img') is image)


def build_transform(transform: dict) -> BaseTransform:
    try:
        return TRANSFORMS.build(copy.deepcopy(transform))
    except Exception as error:
        raise InputError(f'The pipeline transform {kind(transform)} cannot be built: {error_text(error)}') from error


def _plain_sample(loader: dict) -> dict:
    image = np.random.default_rng(0).integers(0, 256, (48, 64, 3)).astype('f4' if loader.get('to_float32') else 'u1')
    return dict(img=image, img_path='image.png', img_id=0, img_shape=(48, 64), ori_shape=(48, 64))


def _made_up_labels(results: dict) -> dict:
    height, width = results['img'].shape[:2]
    return dict(
        gt_seg_map=np.arange(height * width).reshape(height, width).astype(np.uint8),
        seg_fields=['gt_seg_map'],
        gt_bboxes=np.array([[4, 4, 20, 20]], np.float32),
        gt_bboxes_labels=np.zeros(1, np.int64),
        gt_ignore_flags=np.zeros(1, bool),
    )


def transform_roles(pipeline: Sequence[dict]) -> list[str]:
    """For each transform of a pipeline that starts by loading an image, one of these. No file is read.

    'image': it runs without labels, and makes none.
    'labels': it loads or changes labels, and leaves the image alone.
    'extra': it makes further labels from a mask, such as an edge map.
    'both': it changes the image, and needs labels to do so.
    """
    roles, results = ['image'], _plain_sample(pipeline[0])
    for transform in map(build_transform, pipeline[1:]):
        effect = try_transform(transform, results)
        if isinstance(effect.error, KeyError | AssertionError) and 'img' in results:
            labelled = try_transform(transform, given := {**results, **_made_up_labels(results)})
            after = labelled.results or given
            if labelled.error and not LABEL_WORDS.search(str(effect.error)):
                roles.append('image')  # it objects to something else about the made-up sample
            elif labelled.draws or not np.array_equal(after.get('img'), results['img']):
                roles.append('both')
            else:
                adds = any(key.startswith('gt_') for key in after.keys() - given.keys())
                roles.append('extra' if adds else 'labels')
        elif effect.keeps_image and any(key.startswith('gt_') for key in effect.results or ()):
            roles.append('labels')
        else:
            roles.append('image')
            results = effect.results or results
    return roles


def shape_after(transforms: Sequence[dict], image: np.ndarray, seed: int = 0) -> tuple[int, int]:
    """The height and width that the transforms give an image. Those that need labels are passed over."""
    results = dict(img=image, img_path='image.png', img_id=0, img_shape=image.shape[:2], ori_shape=image.shape[:2])
    for transform in map(build_transform, transforms):
        made = try_transform(transform, results, ('shape', seed)).results or results
        results = {key: value for key, value in made.items() if not key.startswith('gt_')}  # crops refuse empty labels
    return np.shape(results['img'])[0], np.shape(results['img'])[1]


def tested_pipeline(config: Mapping) -> list[dict]:
    """The transforms that the config tests with. Empty if it names none."""
    loader = config.get('test_dataloader') or config.get('val_dataloader')
    return full_pipeline(loader['dataset']) if loader else config.get('test_pipeline') or []


def inference_pipeline(config: Mapping) -> list[dict]:
    """Those of them that a plain image goes through: without the ones that load or change labels."""
    if not (pipeline := tested_pipeline(config)):
        raise InputError(
            'The config has no test_dataloader, val_dataloader or test_pipeline, so the scale at which '
            'the model is used is unknown.'
        )
    roles = transform_roles(pipeline)
    if 'both' in roles:
        raise InputError(
            f'The test transform {kind(pipeline[roles.index("both")])} changes the image and needs its labels, so '
            'the model cannot be run on an unlabelled image. Let it pass over labels that are not there.'
        )
    return [copy.deepcopy(transform) for transform, role in zip(pipeline, roles, strict=True) if role == 'image']


class Effect(enum.Flag):
    NONE = 0
    MOVES_PIXELS = enum.auto()
    CHANGES_VALUES = enum.auto()
    NEEDS_LABELS = enum.auto()  # it loads or changes labels, or mixes labelled images


def position_codes(height: int, width: int) -> np.ndarray:
    """Each pixel's place in the frame, as a float32 code. As a label map, it follows the image through a pipeline."""
    rows, columns = ((2 * np.arange(side) + 1) * POSITIONS // (2 * side) for side in (height, width))
    return np.add.outer(np.float32(rows * POSITIONS + FIRST_CODE), np.float32(columns))


def _always(config: Any) -> Any:
    """The config with each chance of being applied made a certainty."""
    if isinstance(config, dict):
        return {
            key: 1.0 if key in ('prob', 'p') and isinstance(value, float) and value else _always(value)
            for key, value in config.items()
        }
    return type(config)(map(_always, config)) if isinstance(config, list | tuple) else config


def effect_of(transform: dict, like: np.ndarray) -> Effect:
    """What `transform` does to an image of the type, range and channels of `like`, and to its label map."""
    like = like[:SIDE, :SIDE]
    low, high = float(like.min()), max(float(like.max()), float(like.min()) + 16)
    noise = np.random.default_rng(0).uniform(low, high, like.shape).astype(like.dtype)
    flat, codes, effect = np.broadcast_to(noise[:1, :1], like.shape), position_codes(*like.shape[:2]), Effect.NONE
    built = Compose([_always(copy.deepcopy(transform))])
    given = dict(img=noise, img_shape=codes.shape, ori_shape=codes.shape, gt_seg_map=codes, seg_fields=['gt_seg_map'])
    for seed in (('probe', number) for number in range(TRIALS)):
        trial = try_transform(built, given, seed)
        if trial.error:  # it lacks labels, or other images
            return Effect.NEEDS_LABELS
        made = trial.results or given
        same_image, same_map = np.array_equal(made['img'], noise), np.array_equal(made['gt_seg_map'], codes)
        more_labels = any(key.startswith('gt_') and key != 'gt_seg_map' for key in made)
        if more_labels or same_image and not same_map:
            return Effect.NEEDS_LABELS
        if not same_map:
            made = try_transform(built, dict(given, img=flat.copy()), seed).results or dict(given, img=flat)
            inside = made['img'][made['gt_seg_map'] >= FIRST_CODE]
            kept = np.allclose(np.median(inside, 0), flat[0, 0], atol=(high - low) / 200) if len(inside) else True
            effect |= Effect.MOVES_PIXELS if kept else Effect.MOVES_PIXELS | Effect.CHANGES_VALUES
        elif not same_image:
            effect |= Effect.CHANGES_VALUES
    return effect


def geometry_of(transform: Any, like: np.ndarray) -> Any:
    """The transform, or that part of a wrapper, which changes no values and needs no labels. None if there is none."""
    if isinstance(transform, list):
        return [kept for part in transform if (kept := geometry_of(part, like)) is not None]
    if not isinstance(inner := transform.get('transforms'), list):
        return transform if effect_of(transform, like) in (Effect.NONE, Effect.MOVES_PIXELS) else None
    if any(isinstance(part, list) for part in inner):  # a choice between lists, which keeps their number
        return dict(
            transform, transforms=[geometry_of(part if isinstance(part, list) else [part], like) for part in inner]
        )
    alone = {key: value for key, value in transform.items() if not (key == 'prob' and isinstance(value, list))}
    kept = [
        part for part in inner if effect_of(dict(alone, transforms=[part]), like) in (Effect.NONE, Effect.MOVES_PIXELS)
    ]
    return transform if kept == inner else dict(alone, transforms=kept) if kept else None
