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


BURN_IN = {'custom_hooks': [dict(type='MeanTeacher', burn_in=2)]}
ACCUMULATED = {'custom_hooks': [dict(type='MeanTeacher', burn_in=3)], 'optim_wrapper.accumulative_counts': 2}


@pytest.mark.parametrize(
    ('task', 'steps', 'options', 'upset', 'by_hand'),
    [
        ('det', 4, BURN_IN, {}, [0]),  # and rank 1 has no pseudo-boxes
        ('seg', 6, BURN_IN, dict(freeze=4), [0, 4]),
        ('seg', 5, BURN_IN, dict(poison=2), [0, 3]),
        ('seg', 5, ACCUMULATED, {}, [1]),
        ('seg', 8, ACCUMULATED, dict(poison=3), [1, 5]),
        ('seg', 3, {'model.segmentor.backbone.with_cp': True}, {}, [0, 1, 2]),
    ],
    ids=['burn-in', 'freezing', 'skipped', 'accumulation', 'accumulation skipped', 'with_cp'],
)
def test_ddp_averages_where_it_can_and_as_the_plain_way_does(task, steps, options, upset, by_hand, capfd):
    two_ranks(jobs.train_both_ways, task, steps, options, upset)
    first, second, plain = (torch.load(f'{name}.pt') for name in ('ddp0', 'ddp1', 'hand0'))
    assert 'find_unused_parameters' not in capfd.readouterr().err
    assert first['by_hand'] == second['by_hand'] == by_hand
    assert same_weights(first['weights'], second['weights']) and same_weights(first['weights'], plain['weights'])


def test_a_non_finite_loss_on_one_rank_stops_both():
    two_ranks(jobs.diverge_on_rank_1)
    assert 'another rank' in Path('error0').read_text() and 'loss_ce is nan' in Path('error1').read_text()


def test_a_rank_that_runs_late_ends_the_run_on_both():
    two_ranks(jobs.run_late_on_rank_1)
    assert [path.name for path in Path('run').glob('*.pth')] == ['iter_3.pth']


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
