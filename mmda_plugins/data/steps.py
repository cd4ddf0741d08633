"""What the steps of a pipeline do, learned by running them on a sample."""

import copy
import random
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from mmengine.registry import TRANSFORMS

from ..errors import InputError
from .facts import error_text
from .seeding import seeded
from .walk import kind

LABEL_WORDS = re.compile('gt_|seg_|_map|instances|ann|label|mask')  # in the key that a step misses


class Trial(NamedTuple):
    """What one step did to one sample."""

    results: dict | None  # None if it dropped the sample, or failed
    error: Exception | None
    draws: bool  # random numbers
    keeps_image: bool


def _generators() -> tuple:
    _, key, position, *_ = np.random.get_state()
    return random.getstate(), key.tobytes(), position, torch.get_rng_state().numpy().tobytes()


def try_step(step: Any, results: dict) -> Trial:
    """Run a built step on a copy of `results`, leaving the random generators as they were."""
    given = copy.deepcopy(results)
    image = given.get('img')
    with seeded('trial'):
        before = _generators()
        try:
            after = step(given)
        except Exception as error:  # whatever the user's step raises
            return Trial(None, error, _generators() != before, False)
        draws = _generators() != before
    return Trial(after, None, draws, after is None or after.get('img') is image)


def build_step(step: dict) -> Any:
    try:
        return TRANSFORMS.build(copy.deepcopy(step))
    except Exception as error:
        raise InputError(f'The pipeline step {kind(step)} cannot be built: {error_text(error)}') from error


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


def step_roles(pipeline: Sequence[dict]) -> list[str]:
    """For each step of a pipeline that starts by loading an image, one of these. No file is read.

    'image': it runs without labels, and makes none.
    'labels': it loads or changes labels, and leaves the image alone.
    'extra': it makes further labels from a mask, such as an edge map.
    'both': it changes the image, and needs labels to do so.
    """
    roles, results = ['image'], _plain_sample(pipeline[0])
    for step in map(build_step, pipeline[1:]):
        effect = try_step(step, results)
        if isinstance(effect.error, KeyError | AssertionError) and 'img' in results:
            labelled = try_step(step, given := {**results, **_made_up_labels(results)})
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


def without_labels(pipeline: Sequence[dict]) -> list[dict]:
    """The steps of a test pipeline that a plain image goes through."""
    roles = step_roles(pipeline)
    if 'both' in roles:
        raise InputError(
            f'The test step {kind(pipeline[roles.index("both")])} changes the image and needs its labels, so the model '
            'cannot be run on an unlabelled image. Let it pass over labels that are not there.'
        )
    return [copy.deepcopy(step) for step, role in zip(pipeline, roles, strict=True) if role == 'image']
