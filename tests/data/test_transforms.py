import numpy as np
import pytest

from mmda_plugins.data.transforms import Effect, effect_of, geometry_of

pytestmark = pytest.mark.usefixtures('seg')
IMAGE = np.random.default_rng(0).integers(0, 255, (40, 50, 3), np.uint8)
FLIP, JITTER = dict(type='RandomFlip', prob=0.01), dict(type='PhotoMetricDistortion')


@pytest.mark.parametrize(
    ('step', 'effect'),
    [
        (FLIP, Effect.MOVES_PIXELS),
        (dict(type='RandomRotate', prob=0.5, degree=30), Effect.MOVES_PIXELS),
        (dict(type='RandomResize', scale=(99, 99), ratio_range=(0.5, 2), keep_ratio=True), Effect.MOVES_PIXELS),
        (dict(type='RandomCrop', crop_size=(512, 512)), Effect.NONE),
        (JITTER, Effect.CHANGES_VALUES),
        (dict(type='Rerange', min_value=0, max_value=1), Effect.CHANGES_VALUES),
        (dict(type='RandomApply', prob=0.01, transforms=[FLIP, JITTER]), Effect.MOVES_PIXELS | Effect.CHANGES_VALUES),
        (dict(type='LoadAnnotations'), Effect.NEEDS_LABELS),
        (dict(type='GenerateEdge'), Effect.NEEDS_LABELS),
        (dict(type='RandomMosaic', prob=0.5), Effect.NEEDS_LABELS),
        (lambda results: dict(results, gt_seg_map=results['gt_seg_map'] > 127), Effect.NEEDS_LABELS),
    ],
)
def test_a_steps_effect_is_found_by_running_it(step, effect):
    assert effect_of(step, IMAGE) == effect


def test_jitter_is_taken_out_of_a_wrapper_and_its_geometry_kept():
    steps = [
        dict(type='RandomApply', prob=0.5, transforms=[JITTER]),
        dict(type='RandomApply', prob=0.5, transforms=[JITTER, FLIP]),
        dict(type='RandomChoice', transforms=[[JITTER], [FLIP, JITTER]]),
    ]
    assert geometry_of(steps, IMAGE) == [
        dict(type='RandomApply', prob=0.5, transforms=[FLIP]),
        dict(type='RandomChoice', transforms=[[], [FLIP]]),
    ]
