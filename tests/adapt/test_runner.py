"""A config of five lines under `mim train`."""

import os
import subprocess
from pathlib import Path

import pytest
import torch
from mmengine.config import Config
from mmengine.registry import RUNNERS

from mmda_plugins.engine.history import logged_series
from mmda_plugins.engine.safe_load import load_checkpoint
from mmda_plugins.engine.weights import plain_weights
from mmda_plugins.errors import InputError
from mmda_plugins.inputs.user_config import read_user_config
from support.tiny import DETECTOR, ROOT, SEGMENTOR, same_weights

pytestmark = pytest.mark.slow

BY_EPOCH = """
train_cfg = dict(_delete_=True, type='EpochBasedTrainLoop', max_epochs=2, val_interval=2)
param_scheduler = [dict(type='LinearLR', end=1, start_factor=0.25, convert_to_iter_based=True)]
default_hooks = dict(checkpoint=dict(
    _delete_=True, type='CheckpointHook', interval=2, max_keep_ckpts=2, save_best='mIoU'))
"""


def write(base, own='', **adaptation):
    Path('mine.py').write_text(f'_base_ = {base!r}\n{own}')
    Path('five.py').write_text(
        "_base_ = './mine.py'\ncustom_imports = dict(imports=['mmda_plugins.runner'])\n"
        f"runner_type = 'AdaptationRunner'\ntrain_cfg = dict(adaptation={adaptation})\n"
    )


def runner(**options):
    """As the toolboxes' train.py builds it."""
    config = Config.fromfile('five.py')
    config.merge_from_dict({'work_dir': 'run', 'log_level': 'WARNING', 'experiment_name': os.urandom(4).hex()})
    config.merge_from_dict({'visualizer.name': config.experiment_name, **options})
    return RUNNERS.build(config)


def test_transda_keeps_the_users_warm_up_validation_and_checkpoints_and_resumes():
    write(SEGMENTOR, BY_EPOCH, method='transda', target='scenes/murky')
    model = runner().train()  # three times two epochs of two steps
    assert model.discriminator.domain[0].in_channels == 64 and model.discriminator.similarity
    saved = sorted(path.name for path in Path('run').glob('*.pth'))
    assert saved[1:] == ['iter_12.pth', 'iter_8.pth'] and saved[0].startswith('best_mIoU_iter_')
    assert logged_series('run')['mIoU'][0] == [4, 8, 12]
    assert Config.fromfile('run/five.py').param_scheduler[0] == dict(
        type='LinearLR', by_epoch=False, end=2, start_factor=0.25
    )
    plain = read_user_config('mine.py').build_network()
    plain.load_state_dict(torch.load('run/iter_12.pth')['state_dict'])
    assert same_weights(plain.state_dict(), model.teacher.state_dict())
    assert same_weights(plain_weights(load_checkpoint('run/iter_12.pth'), 'student'), model.student.state_dict())
    resumed = runner(resume=True, load_from='run/iter_8.pth', work_dir='again').train()
    assert same_weights(resumed.state_dict(), model.state_dict())


@pytest.mark.parametrize(
    ('adaptation', 'message'),
    [
        (dict(method='umt'), 'needs train_cfg'),
        (dict(target='scenes/murky', metod='umt'), 'and not metod'),
        (dict(target='scenes/murky', method='UMT'), 'The method is one of'),
        (dict(target='nowhere'), 'nowhere'),
    ],
)
def test_a_mistake_fails_before_anything_is_written(adaptation, message):
    write(DETECTOR, **adaptation)
    with pytest.raises(InputError, match=message):
        runner().train()
    assert not Path('run').exists()


def test_mim_trains_and_tests_the_whole_of_umt_with_a_plugin():
    Path('recipe.py').write_text(f"_base_ = '{ROOT}/examples/mic_recipe.py'\nbased_on = 'umt'\n")
    write(DETECTOR, recipe='recipe.py', target='scenes/murky', steps=2, settings=dict(burn_in=0, threshold=0.1))
    environment = dict(os.environ, PYTHONPATH=f'{ROOT}:{ROOT}/examples')
    for words in (['train', 'mmdet', 'five.py'], ['test', 'mmdet', 'five.py', '-C', 'work_dirs/five/iter_2.pth']):
        done = subprocess.run(['mim', *words], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    assert 'coco/bbox_mAP' in done.stdout and 'do not match' not in done.stdout
    logged = set(logged_series('work_dirs/five'))
    assert {'source.loss_confidence', 'target_like.loss_cls', 'target.loss_cls', 'masked.loss_cls'} < logged
