"""Every shipped config trains for two steps and is scored, on miniature trees: `make test-configs`.
`make test` builds all of the papers' configs, and trains one of each family.

The networks start from random weights, and are shallower or have thinner heads, with the same channels between parts.
Image sizes, RoI counts and the schedule are cut down too.
"""

import gc
import math
import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from mmengine.config import ConfigDict
from mmengine.registry import HOOKS, MODELS, TRANSFORMS

from mmda_plugins import config_root
from mmda_plugins.data.walk import build_dataset, kind, nested
from mmda_plugins.engine.attributes import replaced
from mmda_plugins.engine.configs import config_text, load_config
from mmda_plugins.inputs.user_config import plain, without_pretraining
from support.miniatures import write_miniatures
from support.tiny import logged, mmda, train

pytestmark = pytest.mark.slow

NAMES = sorted(
    str(path.relative_to(config_root()))
    for path in config_root().glob('[!_]*/*.py')
    if path.parent.name not in ('demo', 'benchmark')
)
# One of each family, which CI steps.
FAMILIES = (
    'umt/umt_faster-rcnn_vgg16_cityscapes2foggy.py',
    'umt/umt_faster-rcnn_r101-c4_voc2clipart.py',
    'transda/transda-s_upernet_swin-s_gta2cityscapes_stage0.py',
    'transda/transda_upernet_r101_synthia2cityscapes_stage0.py',
    'cyclegan/cyclegan_cityscapes2foggy.py',
)
SLIMMER = dict(
    ResNet=dict(depth=50),
    SwinTransformer=dict(depths=[2, 2, 2, 1]),
    UPerHead=dict(channels=32),
    VGG16BBoxHead=dict(fc_out_channels=32),
    ResnetGenerator=dict(num_blocks=1),
)


def cut_down(name):
    entries = plain(load_config(config_root() / name))
    entries['model'] = without_pretraining(entries['model'])
    for part in nested(entries):
        if kind(part) in ('Resize', 'RandomResize'):
            part['scale'] = (128, 96)
        if kind(part) == 'RandomCrop':
            part['crop_size'] = (64, 64)
        part.update(SLIMMER.get(kind(part), {}) if part.get('depth') != 18 else {})
        if kind(part) == 'LoadPatch':
            part.update(size=32, short_side=48)
        if kind(part) == 'MeanTeacher':
            part['burn_in'] = 0
        if kind(part) == 'SegDataPreProcessor' and part.get('size'):
            part['size'] = (64, 64)
        if kind(part) == 'DetDataPreprocessor':
            part['std'] = [58.0] * 3  # Caffe's scale overflows a network of random weights
        for key, least in (
            ('num_workers', 0),
            ('max_per_img', 8),
            ('batch_size', 2),
            ('short_side', 48),
            ('max_iters', 2),
            ('val_begin', 1),
            ('allowed_border', -1),
        ):
            if part.get(key) is not None:
                part[key] = min(part[key], least)
    entries['default_hooks']['checkpoint']['save_optimizer'] = False
    entries.update(log_level='WARNING', work_dir='run', load_from=None)
    if entries['default_scope'] == 'mmagic':
        entries['visualizer'] = dict(type='mmengine.Visualizer')
    Path(Path(name).name).write_text(config_text(entries))
    return Path(name).name


@pytest.mark.parametrize('paper', ['umt', 'transda'])
def test_every_config_of_the_paper_builds(paper):
    """Each distinct model, slimmed, and each transform and hook."""
    built = set()
    for name in (name for name in NAMES if name.startswith(paper)):
        config = load_config(config_root() / name).to_dict()
        for part in nested(config['model']):
            part.update(SLIMMER.get(kind(part), {}) if part.get('depth') != 18 else {})
        steps = [step for part in nested(config) for step in part.get('pipeline', ())]
        hooks, model = config.get('custom_hooks', ()), config['model']
        for registry, parts in ((TRANSFORMS, steps), (HOOKS, hooks), (MODELS, [model])):
            for part in (part for part in parts if repr(part) not in built):
                built.add(repr(part))
                with replaced(torch.nn.init, kaiming_uniform_=Mock(), kaiming_normal_=Mock()):  # most of the time
                    assert type(registry.build(ConfigDict(part))).__name__ == kind(part), name


@pytest.mark.parametrize(
    'name',
    [
        pytest.param(name, marks=[] if name in FAMILIES else pytest.mark.configs)
        for name in NAMES
        if '_stage' not in name or name.endswith('stage0.py')
    ],
)
def test_it_trains_and_scores(name, capsys):
    if name.startswith('cyclegan'):
        pytest.importorskip('mmagic')
    write_miniatures()
    if name.endswith('stage0.py'):
        stages = [other for other in NAMES if other[:-4] == name[:-4]][: 2 if name in FAMILIES else None]
        assert mmda('rounds', *map(cut_down, stages)) == 0
        assert capsys.readouterr().out.count(' mIoU_13' if 'synthia' in name else ' mIoU:') == len(stages)
    else:
        path = cut_down(name)
        if 'translation' in load_config(path):
            assert mmda('translate', path, '--method', 'colour') == 0
        if name.startswith('cyclegan'):
            log = logged(train(load_config(path)))
            assert math.isfinite(log['cycle_loss'])
        else:
            config = load_config(path)
            config.default_hooks.checkpoint.save_last = False
            log = logged(train(config))
            assert math.isfinite(log['loss']) and any('mAP' in key or 'mIoU' in key for key in log)
    shutil.rmtree('work_dirs', ignore_errors=True)  # gigabytes of checkpoints
    gc.collect()  # and of models, which their runners hold in a cycle


def test_difficult_boxes_are_trained_as_objects_and_ignored_in_testing():
    write_miniatures()
    for path in Path('data').rglob('*.xml'):
        path.write_text(path.read_text().replace('</name>', '</name><difficult>1</difficult>'))
    config = load_config(config_root() / 'umt/source-only_faster-rcnn_r101-c4_voc2clipart.py')
    for loader, ignored in ((config.train_dataloader, 0), (config.test_dataloader, 1)):
        instances = build_dataset(loader.dataset).get_data_info(0)['instances']
        assert {instance['ignore_flag'] for instance in instances} == {ignored}


def test_the_papers_settings_reach_the_full_configs():
    umt = load_config(config_root() / 'umt/umt_faster-rcnn_vgg16_cityscapes2foggy.py')
    assert (umt.model.distill.loss_weight, umt.model.distill.score_thr, umt.custom_hooks[0].momentum) == (
        0.01,
        0.8,
        0.99,
    )
    assert umt.model.detector.roi_head.detach and umt.train_cfg.max_iters == 80_000
    stages = [
        load_config(config_root() / f'transda/transda-b_upernet_swin-b_synthia2cityscapes_stage{number}.py')
        for number in range(4)
    ]
    assert len({stage.train_dataloader.dataset.target.get('labels') for stage in stages}) == 4
    assert all(stage.model.discriminator.class_level and not stage.get('load_from') for stage in stages)
    assert [len(names) for names in stages[3].val_evaluator.means.values()] == [16, 13]
