import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from mmda_plugins.data.images import read_mask
from mmda_plugins.data.owned import file_digest
from mmda_plugins.data.streams import as_streams
from mmda_plugins.engine.configs import load_config
from mmda_plugins.engine.history import logged_series
from mmda_plugins.errors import InputError
from support.micro import unpack
from support.tiny import mmda, seg_config, train

pytestmark = pytest.mark.slow

STORED = {
    'model.self_training.online': False,
    'train_dataloader.dataset.target': dict(type='PseudoLabelledFolder', labels='labels'),
}


@pytest.fixture(autouse=True)
def stages():
    seg_config(1, {'model.self_training': None}).dump('stage0.py')
    seg_config(1, STORED).dump('stage1.py')


def test_rounds_on_a_folder_of_mixed_images_with_repeated_names():
    for name, size in (('a/x.jpg', (50, 90)), ('b/x.jpg', (130, 70)), ('b/x.PNG', (33, 47))):
        Path('scenes/murky/images', name).parent.mkdir(exist_ok=True)
        Image.new('L', size, 90).save(f'scenes/murky/images/{name}')
    assert mmda('rounds', 'stage0.py', 'stage1.py', '--cfg-options', 'train_dataloader.batch_size=11') == 0
    assert 'target.decode.loss_ce' in logged_series('work_dirs/stage1')  # each stage logs to its own folder
    labels = Path('work_dirs/stage1/pseudo_labels')
    assert [read_mask(labels / f'{name}.png').shape for name in ('a/x.jpg', 'b/x.jpg', 'b/x.PNG')] == [
        (90, 50),
        (70, 130),
        (47, 33),
    ]
    assert json.loads((labels / '.mmda.json').read_text())['recipe']['sha256'] == file_digest(
        'work_dirs/stage0/iter_1.pth'
    )


def test_finished_stages_are_kept_and_changed_ones_refused(capsys):
    assert mmda('rounds', 'stage0.py', 'stage1.py') == 0
    made = Path('work_dirs/stage1/iter_1.pth').stat().st_mtime_ns
    shutil.move('work_dirs', 'moved')
    assert mmda('rounds', 'stage0.py', 'stage1.py', '--work-dir', 'moved') == 0
    assert mmda('rounds', 'stage0.py', 'stage1.py', '--work-dir', 'moved', '--cfg-options', 'model.mofa=False') == 1
    assert 'another config' in capsys.readouterr().err
    assert Path('moved/stage1/iter_1.pth').stat().st_mtime_ns == made
    Path('moved/stage1/mine.pth').write_text('mine')
    assert mmda('rounds', 'stage0.py', 'stage1.py', '--work-dir', 'moved', '--overwrite') == 0
    assert Path('moved/stage1/iter_1.pth').stat().st_mtime_ns != made and Path('moved/stage1/mine.pth').exists()
    Path('moved/stage0/iter_1.pth').write_text('mine')
    assert mmda('rounds', 'stage0.py', 'stage1.py', '--work-dir', 'moved', '--overwrite') == 1
    assert 'iter_1.pth' in capsys.readouterr().err and Path('moved/stage1/iter_1.pth').exists()


@pytest.mark.parametrize(('first', 'message'), [('exp/stage0/stage0.py', 'is an input'), ('stage0.py', 'iter_1.pth')])
def test_rounds_replace_no_config_or_checkpoint_of_the_users(first, message, capsys):
    Path('exp/stage0').mkdir(parents=True)
    shutil.copy('stage0.py', 'exp/stage0')
    Path('exp/stage0/iter_1.pth').write_text('mine')
    assert mmda('rounds', first, 'stage1.py', '--work-dir', 'exp', '--overwrite') == 1
    assert message in capsys.readouterr().err
    assert sorted(path.name for path in Path('exp').rglob('*')) == ['iter_1.pth', 'stage0', 'stage0.py']


def test_labels_record_the_model_and_pipeline_and_stay_out_of_the_target(capsys):
    unpack('.', 'stage', 'seg.pth')
    label = ('label', 'stage1.py', 'seg.pth', '--cfg-options')
    assert mmda(*label, 'model.segmentor.decode_head.loss_decode.type=DiceLoss') == mmda(*label[:-1]) == 0
    for option, message in (
        ('model.segmentor.data_preprocessor.mean=[1,2,3]', 'another model config'),
        ('test_dataloader.dataset.pipeline.0.to_float32=True', 'another test pipeline'),
        ('train_dataloader.dataset.target.labels=scenes/murky/images/labels', 'lies inside'),
    ):
        assert mmda(*label, option) == 1 and message in capsys.readouterr().err


@pytest.mark.parametrize(
    ('spoil', 'message'),
    [
        (lambda: train(seg_config(1, {'randomness.seed': 5})), 'iter_1.pth has changed'),
        (lambda: shutil.copy('scenes/clear/images/0001.jpg', 'scenes/murky/images/0001.jpg'), 'another version'),
        (lambda: Path('labels/0002.jpg.png').unlink(), '0002.jpg.png is missing'),
        (
            lambda: Path('labels/.mmda.json').write_text(
                Path('labels/.mmda.json').read_text().replace('true', 'false')
            ),
            'unfinished',
        ),
        (lambda: Path('labels/.mmda.json').unlink(), 'no manifest'),
    ],
)
def test_stale_or_half_written_labels_are_never_trained_on(spoil, message):
    train(load_config('stage0.py'))
    assert mmda('label', 'stage1.py', 'run/iter_1.pth') == 0
    spoil()
    with pytest.raises(InputError, match=f'(?s){message}.*mmda label stage1.py'):
        train(load_config('stage1.py'))


def test_stored_labels_follow_their_image_and_are_not_renumbered():
    Path('labels').mkdir()
    for image in Path('scenes/murky/images').iterdir():
        stripes = (np.arange(128) // 32 % 4).astype(np.uint8)[None].repeat(96, 0)
        Image.fromarray(stripes * 60).save(image, 'PNG')
        Image.fromarray(stripes).save(f'labels/{image.name}.png')
    config = seg_config(1, {**STORED, 'train_dataloader.dataset.source.reduce_zero_label': True})
    view = as_streams(config.train_dataloader.dataset).streams['target'].draw(0, 0)['weak']
    assert (view['inputs'][0] // 60 == view['data_samples'].gt_sem_seg.data[0]).all()


def test_a_round_can_go_on_from_the_stage_before_wherever_that_lies():
    frozen = {'load_from': 'work_dirs/stage0/iter_1.pth', 'optim_wrapper.optimizer.lr': 0.0, 'randomness.seed': 7}
    seg_config(1, {**STORED, **frozen}).dump('stage1.py')
    assert mmda('rounds', 'stage0.py', 'stage1.py', '--work-dir', 'out') == 0
    before, after = (torch.load(f'out/stage{number}/iter_1.pth')['state_dict'] for number in (0, 1))
    assert torch.equal(before['student.backbone.conv1.weight'], after['student.backbone.conv1.weight'])
