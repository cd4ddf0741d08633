"""Two real gloo processes."""

from pathlib import Path

import pytest
import torch

from support import jobs
from support.processes import two_ranks
from support.tiny import SEGMENTOR, same_weights, seg_config, train

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ('task', 'options'),
    [
        ('det', {'model.detector.roi_head.type': 'ConfidenceBranchRoIHead', 'model.detector.backbone.with_cp': True}),
        (
            'seg',
            {
                'model.segmentor.backbone.with_cp': True,
                'custom_hooks': [dict(type='MeanTeacher', burn_in=1), dict(type='HealthGuard', interval=1, images=1)],
            },
        ),
    ],
)
def test_ranks_stay_identical_on_different_images(task, options):
    two_ranks(jobs.train_as_rank, task, 2, options, [dict(type='NoteImages', starve=task == 'det')])
    first, second = (torch.load(f'rank{rank}.pt') for rank in (0, 1))
    assert same_weights(
        *(
            {key: value for key, value in rank['weights'].items() if not key.endswith('_counts')}
            for rank in (first, second)
        )
    )
    assert len(set(first['seen']) | set(second['seen'])) == 16
    if task == 'det':
        assert min(first['pseudo_boxes']) > 0 == max(second['pseudo_boxes'])


def test_a_non_finite_loss_on_one_rank_stops_both():
    two_ranks(jobs.diverge_on_rank_1)
    assert 'another rank' in Path('error0').read_text() and 'loss_ce is nan' in Path('error1').read_text()


def written(suffix):
    return [
        [name for name in Path(f'written{rank}').read_text().split() if name.endswith(suffix) and 'preview' not in name]
        for rank in (0, 1)
    ]


def test_sharded_translation_writes_every_file_once():
    two_ranks(
        jobs.command_noting_writes,
        'translate',
        '--source',
        'scenes/clear/images',
        '--target',
        'scenes/murky',
        '--out',
        'out',
    )
    first, second = written('.jpg')
    assert len(first) == len(second) == 8
    assert sorted(first + second) == sorted(map(str, Path('out').glob('*_like/**/*.jpg')))


def test_sharded_labelling_writes_every_file_once():
    train(seg_config(1))
    seg_config(1, {'train_dataloader.dataset.target': dict(type='PseudoLabelledFolder', labels='out')}).dump('round.py')
    two_ranks(jobs.command_noting_writes, 'label', 'round.py', 'run/iter_1.pth')
    first, second = written('.png')
    assert len(first) == len(second) == 4
    assert sorted(first + second) == sorted(map(str, Path('out').glob('*.png')))


def test_adapt_under_a_launcher():
    two_ranks(
        jobs.command_noting_writes, 'adapt', SEGMENTOR, '--target', 'scenes/murky', '--work-dir', 'out', '--steps', 2
    )
    assert [len(names) for names in written(('out/adapted.pth', 'out/report.html'))] == [2, 0]
