"""What `mmda adapt` works out before the first step."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from mmengine.hooks import Hook
from mmengine.registry import HOOKS, MODELS
from torch import nn

from mmda_plugins import apis
from mmda_plugins.adapt import planning
from mmda_plugins.adapt.budget import Forecast
from mmda_plugins.adapt.plan.schedule import default_steps
from mmda_plugins.adapt.plan.streams import uncovered_share
from mmda_plugins.adapt.recipe import Recipe
from mmda_plugins.adapt.rehearsal import Costs
from mmda_plugins.adapt.request import Request, seconds_in
from mmda_plugins.adapt.run_configs import with_stored_length
from mmda_plugins.data.owned import file_digest
from mmda_plugins.engine.configs import load_config
from mmda_plugins.engine.history import logged_series
from mmda_plugins.errors import InputError
from mmda_plugins.foundation import FitCosts
from support.tiny import DETECTOR, SEGMENTOR, mmda, train

RECIPE = Recipe('seg', {}, student_augmentation=[])


def planned(config, *words, rehearse=False, **options):
    Path('mine.py').write_text(
        f'_base_ = {config!r}\n' + ''.join(f'{key} = {value!r}\n' for key, value in options.items())
    )
    shutil.rmtree('out', ignore_errors=True)
    status = mmda(
        'adapt', 'mine.py', '--target', 'scenes/murky', '--work-dir', 'out', '--dry-run', *words, rehearse=rehearse
    )
    return None if status else load_config('out/config.py')


def checkpoint_of(config):
    torch.save(dict(state_dict=MODELS.build(load_config(config).model).state_dict()), 'mine.pth')
    return 'mine.pth'


@pytest.mark.parametrize(
    ('own', 'target', 'given', 'steps'),
    [
        (400, 50, {}, 800),  # twice the schedule
        (100_000, 50, {}, 1000),
        (100_000, 3000, {}, 15_000),  # 20 passes, in batches of 2 on 2 ranks
        (100_000, 10**6, {}, 40_000),
        (100_000, 50, dict(settings=dict(length=3)), 200_000),
        (100_000, 50, dict(checkpoint=None), 300_000),
        (100_000, 3000, dict(no_source=True), 3000),
    ],
)
def test_the_length_follows_the_target(own, target, given, steps):
    stock = dict(train_cfg=dict(max_iters=own), train_dataloader=dict(batch_size=2))
    assert default_steps(stock, Request('', [], **{'checkpoint': 'x', **given}), RECIPE, 10, target, 2) == steps


def test_durations():
    assert [seconds_in(text) for text in ('90s', '30m', '1h30m', '1.5 H', '10min')] == [90, 1800, 5400, 5400, 600]
    for text in ('30', '0m', 'soon', '-5m'):
        with pytest.raises(InputError, match='with its unit'):
            seconds_in(text)


def test_steps_fill_what_a_budget_leaves():
    inputs = SimpleNamespace(
        checkpoint={'x': 1}, target=SimpleNamespace(images=range(10)), validation=None, target_val=None
    )
    costs = Costs(start=5, burn_in_step=1, step=3, megabytes=0)
    # 15 s spent, two starts of 5, and 2 models on 10 images at 3 readings, for the choice and for the report: 36 s.
    # A step takes 2.5 s on average, and a tenth is added to all that is to come.
    assert Forecast(inputs, RECIPE, costs, 0.1, 314.3, 15).steps_that_fit() == 100
    with pytest.raises(InputError, match='55 s is too short.*about 64 s'):
        Forecast(inputs, RECIPE, costs, 0.1, 55, 15).steps_that_fit()


@pytest.mark.parametrize(
    ('budget', 'image', 'kept'),
    [
        (200, 1.0, True),  # it takes most of the time, but leaves over 10 steps
        (200, 2.5, False),  # 10 steps with it would take over 220 s
    ],
)
def test_the_second_teacher_is_dropped_only_if_the_budget_cannot_hold_it(budget, image, kept):
    target = SimpleNamespace(images=range(10))
    inputs = SimpleNamespace(checkpoint={'x': 1}, target=target, validation=None, target_val=None)
    costs = Costs(5, 1, 3, 0, fit=FitCosts(image, 0, 0), foundation_image=image)
    forecast = Forecast(inputs, RECIPE.changed(dict(foundation=True)), costs, 0.1, budget, 15)
    assert bool(forecast.affordable().recipe.second_teacher) == kept


def test_the_forecast_counts_the_checkpoints_and_the_second_teachers_fit():
    inputs = SimpleNamespace(checkpoint={'x': 1}, target=None, validation=None, target_val=None)
    costs = Costs(0, 0, 0, 900, checkpoint_megabytes=400, fit=FitCosts(0.5, 10**6, 2), fit_megabytes=700)
    forecast = Forecast(inputs, RECIPE, costs, 0.1, None, 0)
    assert forecast.seconds(6000) == 6 * 2 + 512 * 0.5 + 1124 * 2
    assert (forecast.megabytes(100), forecast.megabytes(6000)) == (900, 700 + 512)


def test_a_resumed_run_keeps_what_its_budget_decided():
    request, length = Request('', [], 'x.pth', time=60), dict(train_cfg=dict(max_iters=30))
    with_it, without = (
        with_stored_length(request, dict(length, model=model))
        for model in (dict(refiners=[dict(type='FoundationProbe')]), {})
    )
    assert (without.steps, without.time, without.settings, with_it.settings) == (30, None, dict(foundation=None), {})


def test_the_rate_follows_the_configs_base_batch_size(capsys):
    config = planned(SEGMENTOR, '--steps', 1, auto_scale_lr=dict(enable=False, base_batch_size=16))
    assert 'multiplied by 0.25' in capsys.readouterr().out
    config.update(work_dir='run', log_level='WARNING', param_scheduler=None)
    assert train(config).optim_wrapper.optimizer.param_groups[0]['lr'] == pytest.approx(3e-3 / 4)


def test_the_config_is_the_same_with_and_without_a_gpu(monkeypatch):
    texts = []
    for gpu in (False, True):
        monkeypatch.setattr(torch.cuda, 'is_available', lambda gpu=gpu: gpu)
        assert planned(SEGMENTOR, '--amp').train_cfg.amp is True
        texts.append(Path('out/config.py').read_text())
    assert texts[0] == texts[1]


def test_masking_goes_with_umt_and_a_zoom_keeps_sizes_that_nothing_pads():
    views = planned(
        DETECTOR,
        '--method',
        'umt',
        '--set',
        'masking=0.3',
        'zoom=1.4',
        model=dict(data_preprocessor=dict(pad_size_divisor=1)),
    )
    student = views.train_dataloader.dataset.target.pipeline[1].student
    assert [(step.type, step.get('keep_size')) for step in student] == [
        ('RandomCropOrPad', True),
        ('StrongColour', None),
        ('MaskBlocks', None),
        ('RandomZoom', True),
    ]


def test_scaling_reaches_both_views_and_jitter_neither():
    load, scale, pack = dict(type='LoadImageFromFile'), dict(type='Rerange', max_value=1), dict(type='PackSegInputs')
    crop, labels = dict(type='RandomCrop', crop_size=(80, 80)), dict(type='LoadAnnotations')
    jitter = dict(type='RandomApply', prob=0.5, transforms=[dict(type='PhotoMetricDistortion')])
    testing = dict(dataset=dict(pipeline=[load, scale, labels, pack]))
    training = dict(dataset=dict(pipeline=[load, labels, jitter, scale, dict(crop, cat_max_ratio=0.75), pack]))
    config = planned(SEGMENTOR, train_dataloader=training, val_dataloader=testing, test_dataloader=testing)
    assert config.train_dataloader.dataset.target.pipeline[1].shared == [scale, crop]


@MODELS.register_module()
class PickyNeck(nn.Module):
    """Passes features on, unless it finds what it `minds`."""

    def __init__(self, minds):
        super().__init__()
        self.minds = minds

    def forward(self, levels):
        if self.minds == 'layout':
            levels[0].view(len(levels[0]), -1)
        elif self.training and levels[0].shape[3] < 16:
            raise ValueError('too small')
        return levels


@HOOKS.register_module()
class FailsOnPseudoLabels(Hook):
    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        assert not outputs.get('pseudo_boxes'), 'found some'


SMALL_NECK = dict(type='FPN', in_channels=[32, 64], out_channels=32, num_outs=2)


@pytest.mark.parametrize(
    ('options', 'failure'),
    [
        (
            dict(custom_hooks=[dict(type='FailsOnPseudoLabels')]),
            'a step with pseudo-labels: AssertionError: found some',
        ),
        (
            dict(model=dict(neck=[SMALL_NECK, dict(type='PickyNeck', minds='size')])),
            'the burn-in: ValueError: too small',
        ),
    ],
    ids=['pseudo-labels', 'extreme zoom'],
)
def test_what_would_fail_hours_in_fails_in_the_rehearsal(options, failure, capsys):
    config = load_config(DETECTOR)
    config.model.neck = options.get('model', config.model)['neck']
    config.dump('whole.py')
    assert not planned('whole.py', rehearse=True, custom_hooks=options.get('custom_hooks', []))
    assert failure in capsys.readouterr().err and not list(Path().glob('out/[!.]*'))


def test_the_plan_is_printed_and_a_layer_that_needs_it_gets_the_plain_layout(capsys, monkeypatch):
    monkeypatch.setattr(planning, 'LONGEST_TIMING', 0)
    config = load_config(DETECTOR)
    config.model.neck = [SMALL_NECK, dict(type='PickyNeck', minds='layout')]
    config.dump('whole.py')
    config = planned('whole.py', '--checkpoint', checkpoint_of('whole.py'), '--time', '10m', rehearse=True)
    printed = capsys.readouterr().out
    assert config.model.channels_last is False
    assert f'Plan: {config.train_cfg.max_iters:,} steps' in printed and 'about 9 min in all' in printed


@pytest.mark.parametrize('config', [DETECTOR, SEGMENTOR], ids=['det', 'seg'])
def test_a_checkpoint_learns_from_a_few_labels_and_the_target_with_no_source(config, capsys):
    weights, few = checkpoint_of(config), Path('scenes/few')
    shutil.move('scenes/clear', few)
    with pytest.raises(InputError, match='--no-source'):
        apis.adapt(config, 'scenes/murky', 'out', checkpoint=weights)
    labels = few / 'boxes.json' if config == DETECTOR else few
    words = '--checkpoint', weights, '--no-source', '--target-labels', labels, '--steps', 2
    assert mmda('adapt', config, '--target', 'scenes/murky', '--work-dir', 'out', *words) == 0
    assert {name.split('.')[0] for name in logged_series('out/training') if '.loss' in name} == {
        'target',
        'target_labelled',
    }
    assert set(torch.load('out/adapted.pth')['meta']['mmda']['labelled']) > set(map(file_digest, few.glob('images/*')))


def test_from_python_a_run_without_any_label_says_that_it_got_no_pseudo_labels():
    options = dict(checkpoint=checkpoint_of(DETECTOR), no_source=True, steps=2, settings=dict(threshold=0.9999))
    result = apis.adapt(DETECTOR, [Path('scenes/murky')], 'out', **options)
    assert 'no pseudo-label' in result.comparison.summary()[0].lower() and result.checkpoint.exists()
    assert result.comparison.verdict == 'not measured' and json.loads(Path('out/scores.json').read_text())['scores']
    assert apis.adapt(DETECTOR, 'scenes/murky', 'out', resume=True, **options).report == result.report


def test_a_point_is_uncovered_if_it_is_further_out_than_any_held_out_one():
    covered, held_out = np.array([[0.0, 0], [10, 0]]), np.array([[1.0, 0], [10, 2]])
    assert uncovered_share(covered, held_out, np.array([[0.0, 2], [5, 0], [10, 1], [13, 0]])) == 0.5
