import json
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.hooks import Hook

from mmda_plugins.engine.health import HealthReading, diagnose
from support.tiny import runner_for, same_weights, seg_config, train

START, SOURCE = HealthReading(0, [6, 3, 1], 0.9), np.array([0.3, 0.6, 0.1])


@pytest.mark.parametrize(
    ('counts', 'agreement', 'expected'),
    [
        ([7, 4, 1], 0.8, ''),
        ([3, 6.5, 0.5], 0.9, ''),  # growing towards the source's share is healthy
        ([1.5, 8, 0.5], 0.9, ''),
        ([1, 8.5, 0.5], 0.9, 'b is swallowing'),  # the commonest may reach 84%
        ([3, 1, 0.5], 0.9, 'vanishing'),
        ([8, 1.5, 0.5], 0.9, 'a is swallowing'),
        ([6, 3, 9], 0.9, ''),  # a class is found more, and the others no less
        ([6, 3, 1], 0.5, 'drifting'),
    ],
)
def test_diagnosis(counts, agreement, expected):
    found = diagnose(START, HealthReading(1, counts, agreement), SOURCE, ['a', 'b', 'c'])
    assert expected in found and bool(found) == bool(expected)


@pytest.mark.parametrize(('first', 'counts', 'agreement'), [(0, [0, 0.06, 0], 0.3), (0.12, [0, 0, 0], 1.0)])
def test_a_stray_box_or_two_raise_no_alarm(first, counts, agreement):
    assert not diagnose(
        HealthReading(0, [0, first, 0], 1.0), HealthReading(1, counts, agreement), np.array([0, 1, 0]), 'abc'
    )


@pytest.mark.parametrize(
    ('before', 'after', 'fades'),
    [
        ([3, 6, 0.4], [3, 6, 0.1], True),
        ([3, 6, 0.4], [3, 6, 0.25], False),  # a dip
        ([3, 6, 3], [3, 6, 0.9], False),  # false positives went, and it still has its share of the source
        ([3, 6, 0.1], [3, 6, 0], False),  # a stray box
        ([300, 600, 5], [300, 600, 0], False),  # a stray patch
        ([], [3, 6, 0], False),  # a resumed run whose first reading has no evidence
    ],
)
def test_a_class_that_never_reached_the_threshold_is_seen_to_fade(before, after, fades):
    start, now = (HealthReading(0, [3, 6, 0], 0.9, evidence=evidence) for evidence in (before, after))
    assert diagnose(start, now, SOURCE, ['a', 'b', 'c'])[:11] == ('c is fading' if fades else '')


def test_a_collapse_is_undone_and_the_second_ends_self_training():
    class Collapse(Hook):
        priority = 'HIGH'

        @torch.no_grad()
        def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
            terms.append(any(name.startswith('target.') for name in outputs))
            if runner.iter + 1 in (6, 8):
                runner.model.teacher.decode_head.conv_seg.bias[3] += 1000

    terms = []
    runner = runner_for(
        seg_config(
            9,
            {
                'default_hooks.checkpoint.interval': 8,
                'custom_hooks': [dict(type='MeanTeacher', burn_in=4), dict(type='HealthGuard', interval=2, images=2)],
            },
        )
    )
    runner.register_hook(Collapse())
    runner.train()
    readings = json.loads(Path('run/health.json').read_text())['readings']
    assert [(item['step'], item['trust']) for item in readings] == [(4, 1), (6, 0.5), (8, 0), (9, 0)]
    assert 'triangle is swallowing' in readings[1]['alarm']
    assert terms == [False] * 4 + [True] * 4 + [False]
    saved = torch.load('run/iter_8.pth')
    assert same_weights(
        {key[8:]: value for key, value in saved['state_dict'].items() if key.startswith('teacher.')},
        saved['health']['fallback'],
    )


def test_watching_changes_nothing():
    plain = train(seg_config(3))
    watched = train(
        seg_config(
            3,
            dict(
                custom_hooks=[
                    dict(type='MeanTeacher', momentum=0.75),
                    dict(type='HealthGuard', interval=1, images=2, act=False),
                    dict(type='SmoothnessHook', interval=1, images=1),
                ]
            ),
        )
    )
    assert same_weights(watched.model.state_dict(), plain.model.state_dict())
