import math
from pathlib import Path

import pytest
import torch
from mmengine.hooks import Hook

from mmda_plugins.engine import loop
from mmda_plugins.engine.configs import load_config
from mmda_plugins.engine.safe_load import load_checkpoint
from mmda_plugins.errors import InputError
from support.tiny import CONFIGS, DETECTOR, det_config, logged, runner_for, same_weights, seg_config, train

TASKS = pytest.mark.parametrize('task', ['det', 'seg'])


@TASKS
@pytest.mark.parametrize('workers', [0, 2])
def test_a_resumed_run_ends_as_an_unbroken_one(task, workers):
    options = {
        'default_hooks.checkpoint': dict(interval=2, max_keep_ckpts=-1),
        'randomness.seed': None,
        'custom_hooks': [
            dict(type='MeanTeacher', momentum=0.75, burn_in=1),
            dict(type='HealthGuard', interval=2, images=2),
        ],
    }
    unbroken = train(CONFIGS[task](5, options))
    resumed = train(
        CONFIGS[task](
            5,
            {
                **options,
                'train_dataloader.num_workers': workers,
                'work_dir': 'again',
                'resume': True,
                'load_from': 'run/iter_2.pth',
            },
        )
    )
    assert same_weights(resumed.model.state_dict(), unbroken.model.state_dict())
    assert Path('again/health.json').read_text() == Path('run/health.json').read_text()


def test_resuming_late_loads_no_past_batch_and_history_is_bounded(monkeypatch):
    monkeypatch.setattr(loop, 'HISTORY', 1)
    runner = train(det_config(4, {'log_processor.window_size': 2}))
    assert len(runner.message_hub.get_scalar('train/loss').data[0]) == 2
    checkpoint = load_checkpoint('run/iter_4.pth')
    checkpoint['meta']['iter'] = 50_000
    torch.save(checkpoint, 'run/iter_4.pth')
    runner, drawn = runner_for(det_config(50_001, dict(resume=True))), []
    for stream in runner.train_dataloader.dataset.streams.values():
        stream.draw = lambda seed, position, draw=stream.draw: drawn.append(position) or draw(seed, position)
    runner.train()
    assert sorted(drawn) == [100_000, 100_000, 100_001, 100_001]


@pytest.mark.parametrize('flag_keeps_load_from', [False, True], ids=['mmdet', 'mmseg'])
def test_resume_flag_starts_from_load_from_and_then_goes_on(flag_keeps_load_from):
    train(det_config(3, dict(work_dir='earlier')))
    det_config(2, dict(load_from='earlier/iter_3.pth')).dump('mine.py')
    for expected in ('earlier/iter_3.pth', 'run/iter_2.pth'):
        config = load_config(
            'mine.py', dict(resume=True) if flag_keeps_load_from else dict(resume=True, load_from=None)
        )
        runner = train(config)
        assert Path(runner._load_from).absolute() == Path(expected).absolute()
        assert (runner._resume, runner.iter) == (expected.startswith('run'), 2)


class Poison(Hook):
    def __init__(self, *iterations):
        self.iterations, self.weights = iterations, []

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        self.weights.append(
            {key: value.clone() for key, value in runner.model.state_dict().items() if 'tracked' not in key}
        )
        if batch_idx in self.iterations:
            data_batch['source']['inputs'][0] = data_batch['source']['inputs'][0] * math.inf


def test_one_non_finite_loss_is_skipped_without_a_trace():
    runner = runner_for(seg_config(3))
    runner.register_hook(poison := Poison(1))
    runner.train()
    assert same_weights(*poison.weights[1:]) and not same_weights(*poison.weights[:2])
    assert all(value.isfinite().all() for value in load_checkpoint('run/iter_3.pth')['state_dict'].values())


def test_a_loss_that_stays_non_finite_stops_the_run_and_is_named(monkeypatch):
    monkeypatch.setattr(loop, 'PATIENCE', 3)
    runner = runner_for(seg_config(9, {'default_hooks.checkpoint.interval': 1}))
    runner.register_hook(Poison(*range(1, 9)))
    with pytest.raises(FloatingPointError, match=r'iteration 4, source.decode.loss_ce is nan'):
        runner.train()
    assert [path.name for path in Path('run').glob('*.pth')] == ['iter_1.pth']


def test_hooks_written_for_the_stock_model_work_and_what_they_unfreeze_reaches_the_teacher():
    class Unfreeze(Hook):
        def before_train_iter(self, runner, batch_idx, data_batch=None):
            runner.model.backbone.conv1.requires_grad_(batch_idx > 0)

    config = det_config(2)
    config.custom_hooks.append(dict(type='CheckInvalidLossHook', interval=1))
    runner = runner_for(config)
    runner.model.student.backbone.conv1.requires_grad_(False)
    runner.register_hook(Unfreeze())
    runner.register_hook(record := Poison())
    runner.train()
    start, model = record.weights[0]['student.backbone.conv1.weight'], runner.model
    moved = model.student.backbone.conv1.weight - start
    assert moved.any() and torch.allclose(model.teacher.backbone.conv1.weight - start, moved / 4, atol=1e-7)


def test_both_networks_are_scored_under_their_names():
    stock = load_config(DETECTOR)
    config = det_config(1)
    config.update(
        val_cfg=dict(type='BothNetworksValLoop'), val_dataloader=stock.val_dataloader, val_evaluator=stock.val_evaluator
    )
    runner = train(config)
    assert {'teacher/coco/bbox_mAP', 'student/coco/bbox_mAP'} <= set(logged(runner))
    assert runner.model.predict_with == 'teacher'


def test_a_forgotten_hook_is_an_error():
    with pytest.raises(InputError, match='MeanTeacher'):
        train(det_config(options=dict(custom_hooks=[])))


def test_only_the_newest_checkpoints_are_kept():
    train(det_config(4, {'default_hooks.checkpoint.interval': 1}))
    assert sorted(path.name for path in Path('run').glob('*.pth*')) == ['iter_3.pth', 'iter_4.pth']
    assert Path('run/last_checkpoint').read_text() == str(Path('run/iter_4.pth').absolute())


@TASKS
def test_accumulating_two_half_batches_is_close_to_one_whole(task):
    still = {'optim_wrapper.optimizer': dict(type='SGD', lr=0.01), 'param_scheduler': None}
    start = train(CONFIGS[task](1, {**still, 'optim_wrapper.optimizer': dict(type='SGD', lr=0.0)})).model
    whole = train(CONFIGS[task](1, {**still, 'train_dataloader.batch_size': 8})).model
    halves = train(
        CONFIGS[task](2, {**still, 'train_dataloader.batch_size': 4, 'optim_wrapper.accumulative_counts': 2})
    ).model
    for role in ('student', 'teacher'):
        origin, one, other = (
            torch.cat([weight.flatten() for weight in getattr(model, role).parameters()])
            for model in (start, whole, halves)
        )
        assert torch.cosine_similarity(one - origin, other - origin, 0) > 0.8
        assert (other - origin).norm().item() == pytest.approx((one - origin).norm().item(), rel=0.2)
