"""Recipes as configs, `--set`, and the plugin in examples/."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import torch

from mmda_plugins import config_root
from mmda_plugins.adapt.recipe import choose_recipe
from mmda_plugins.adapt.request import Request
from mmda_plugins.engine.configs import load_config
from mmda_plugins.engine.history import logged_series
from mmda_plugins.errors import InputError
from mmda_plugins.inputs.user_config import read_user_config
from support.tiny import DETECTOR, ROOT, SEGMENTOR, first_batch, mmda, runner_for

pytestmark = pytest.mark.slow

SHIPPED = sorted(f'{path.parent.name}/{path.stem}' for path in config_root().glob('recipes/*/*.py'))


def recipe(task='det', text=None, method='default', **settings):
    Path('mine.py').write_text(text or '')
    return choose_recipe(task, Request('', [], method=method, settings=settings, recipe=text and 'mine.py'))


@pytest.fixture
def plugin(monkeypatch):
    monkeypatch.setattr(sys, 'path', [*sys.path, str(ROOT / 'examples')])


def test_a_setting_changes_its_part_and_nothing_else():
    plain, changed = recipe(), recipe(masking=0.5, zoom=2, turn=True, weight=0.25, threshold=0.6, guard=False)
    zoom = dict(type='RandomZoom', factors=(0.5, 2), turn=True)
    assert changed.labelled_augmentation == [zoom, dict(type='StrongColour')]
    assert changed.student_augmentation == [zoom, dict(type='StrongColour'), dict(type='MaskBlocks', ratio=0.5)]
    assert changed.model == dict(
        terms=[dict(type='SupervisedLoss'), dict(type='SoftDistillHead', loss_weight=0.25)],
        labeller=dict(type='TeacherLabeller', threshold=0.6),
    )
    assert changed.hooks == [dict(type='HealthGuard', act=False)] and changed.length == plain.length
    assert recipe(masking=0, colour=False).student_augmentation == plain.student_augmentation[:1]
    assert recipe(method='umt', masking=0.3).student_augmentation[-1] == dict(type='MaskBlocks', ratio=0.3)


def test_any_argument_of_a_part_can_be_set_and_a_part_taken_out():
    changed = recipe('seg', **{'SelfTraining.soft': False, 'FoundationProbe': None, 'model.joint_batch': False})
    assert changed.model['terms'][1] == dict(type='SelfTraining', soft=False)
    assert not changed.second_teacher and not changed.model['joint_batch']
    added = recipe('seg', method='transda', foundation_weights='/w.pth', foundation='test_vit')
    assert added.second_teacher == dict(type='FoundationProbe', name='test_vit', weights='/w.pth')


@pytest.mark.parametrize(
    ('arguments', 'message'),
    [
        (dict(method='umt', foundation=True), 'only segmentors have a second teacher'),
        (dict(task='seg', zoom=2), 'it is for detectors'),
        (dict(masking=2), 'a share from 0 to 1, not 2'),
        (dict(cyclegan='x.pth'), 'translates no images'),
        (dict(method='source', weight=1), 'this recipe has no SelfTraining'),
        ({'SelfTraining.soft': False}, 'it is not known'),
        (dict(text="based_on = 'default'\nlenght = 2"), 'sets lenght'),
        (dict(text="based_on = 'transda'"), 'is for mmseg configs'),
        (dict(text="task = 'seg'"), 'a recipe for mmseg configs'),
        (dict(text='length = 2'), 'has no loss'),
    ],
)
def test_a_mistake_in_a_recipe_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        recipe(**arguments)


@pytest.mark.parametrize('negative', [False, True])
def test_without_a_source_the_teacher_reads_negatives_only_if_the_user_says_so(negative):
    torch.save(dict(state_dict=read_user_config(SEGMENTOR).build_network().state_dict()), 'start.pth')
    words = ['--checkpoint', 'start.pth', '--no-source', '--dry-run', '--set', f'negative={negative}']
    assert mmda('adapt', SEGMENTOR, '--target', 'scenes/murky', '--work-dir', 'out', *words) == 0
    config = load_config('out/config.py', dict(log_level='WARNING', work_dir='run'))
    weak = runner_for(config).train_dataloader.dataset.streams['target'].draw(0, 0)['weak']['inputs']
    assert (weak.float().mean() > 128) == negative  # the murky scenes are dark
    assert config.optim_wrapper.optimizer.lr == pytest.approx(3e-3 if negative else 3e-4)


@pytest.mark.parametrize('name', SHIPPED)
def test_the_plugins_term_has_a_gradient_under_every_recipe_that_we_ship(name, plugin):
    config, labels = (DETECTOR, 'scenes/murky_test/boxes.json') if 'det/' in name else (SEGMENTOR, 'scenes/murky_test')
    text = (ROOT / 'examples/mic_recipe.py').read_text()
    Path('mine.py').write_text(text.replace("based_on = 'default'", f"_base_ = '{config_root()}/recipes/{name}.py'"))
    torch.save(dict(state_dict=read_user_config(config).build_network().state_dict()), 'start.pth')
    words = ['--checkpoint', 'start.pth', '--recipe', 'mine.py', '--steps', 2, '--dry-run', '--set', 'threshold=0.1']
    if 'source_free' in name:
        words.append('--no-source')
    if 'with_labels' in name:
        words += ['--target-labels', labels]
    assert mmda('adapt', config, '--target', 'scenes/murky', '--work-dir', 'out', *words) == 0
    if 'umt' in name:
        assert mmda('translate', 'out/config.py') == 0
    runner = runner_for(load_config('out/config.py', dict(log_level='WARNING', work_dir='run')))
    losses = runner.model(**first_batch(runner), mode='loss')
    masked = sum(value for key, value in losses.items() if key.startswith('masked.') and 'loss' in key)
    assert torch.autograd.grad(masked, runner.model.student.backbone.conv1.weight)[0].any()


def test_the_plugins_labeller_gives_the_stored_boxes_on_each_view(plugin):
    Path('predicted').mkdir()
    shutil.copy('scenes/murky_test/boxes.json', 'predicted/annotations.json')
    words = '--recipe', ROOT / 'examples/stored_boxes_recipe.py', '--steps', 2, '--set', 'burn_in=0'
    assert mmda('adapt', DETECTOR, '--target', 'scenes/murky_test/images', '--work-dir', 'out', *words) == 0
    series, coco = logged_series('out/training'), json.loads(Path('predicted/annotations.json').read_text())
    assert min(series['masked.loss_bbox'][1]) > 0
    runner = runner_for(load_config('out/config.py', dict(log_level='WARNING', work_dir='run')))
    weak = first_batch(runner)['inputs']['target'].weak
    for sample, found in zip(weak.samples, runner.model.outputs_on(weak).pseudo_labels(), strict=True):
        stored = [item['bbox'] for item in coco['annotations'] if item['image_id'] == int(Path(sample.img_path).stem)]
        is_flipped = sample.homography_matrix[0, 0] < 0
        lefts = [128 - x - width if is_flipped else x for x, _, width, _ in stored]
        assert sorted(found.bboxes[:, 0].tolist()) == pytest.approx(sorted(lefts))
