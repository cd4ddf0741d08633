"""What `mmda adapt` may write, and how it goes on after a change. Most cases start from one shared, stopped run."""

import json
import os
import shutil
from pathlib import Path

import pytest
import torch

from mmda_plugins import __version__
from mmda_plugins.adapt import run
from mmda_plugins.data.owned import file_digest, locked
from mmda_plugins.engine import AtomicCheckpointHook
from mmda_plugins.engine.configs import load_config
from mmda_plugins.engine.safe_load import load_checkpoint, stored_config
from support.micro import unpack
from support.tiny import mmda

pytestmark = pytest.mark.slow

SECRET = 'hunter2hunter2'
PRIVATE = f"""
work_dir = 'theirs'
visualizer['save_dir'] = visualizer['vis_backends'][0]['save_dir'] = 'theirs/{SECRET}'
default_hooks['logger']['out_dir'] = default_hooks['checkpoint']['out_dir'] = 'theirs'
"""
MEAN = 'model.data_preprocessor.mean=[1,2,3]'


def adapt(*words, config='seg.py', checkpoint='seg.pth', target='scenes/murky/images', out='out'):
    return mmda(
        'adapt', config, '--checkpoint', checkpoint, '--target', target, '--work-dir', out, '--steps', 3, *words
    )


def append(path, text):
    Path(path).write_text(f'{Path(path).read_text()}\n{text}\n')


def contents(folder='out'):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob('*') if path.is_file()}


def changes():
    return ' '.join(json.loads(Path('out/run.json').read_text())['changes'])


@pytest.fixture(scope='module')
def stopped(tmp_path_factory):
    """The inputs, and in out/ a run that was interrupted after step 2 of 3."""
    folder, save = tmp_path_factory.mktemp('stopped'), AtomicCheckpointHook._save_checkpoint_with_step

    def save_and_stop(hook, runner, step, meta):
        save(hook, runner, step, meta)
        if step == 2:
            raise KeyboardInterrupt

    unpack(folder, 'seg.p', 'scenes')
    append(folder / 'seg.py', PRIVATE)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv('XDG_CACHE_HOME', str(tmp_path_factory.mktemp('cache')))
        patch.setattr(AtomicCheckpointHook, '_save_checkpoint_with_step', save_and_stop)
        assert adapt() == 130
    return folder


@pytest.fixture(autouse=True)
def moved(stopped, here, monkeypatch):
    """Each test has a copy, so in each the run and all its inputs have moved."""
    monkeypatch.chdir(shutil.copytree(stopped, here / 'moved'))


def test_a_run_is_saved_with_other_options_finishes_once_and_starts_again(capsys):
    options = ('--resume', '--cfg-options', 'optim_wrapper.optimizer.lr=0.0')
    before = load_checkpoint('out/training/iter_2.pth')['state_dict']
    append('out/config.py', '_base_.model.data_preprocessor.mean = [1, 2, 3]')
    assert adapt(*options) == 0 and not Path('theirs').exists()
    after, adapted = load_checkpoint('out/training/iter_3.pth')['state_dict'], torch.load('out/adapted.pth')
    assert torch.equal(before['student.backbone.conv1.weight'], after['student.backbone.conv1.weight'])
    assert stored_config(adapted, '').model.data_preprocessor.mean == [1, 2, 3]
    recorded = dict(version=__version__, method='default', start_sha256=file_digest('seg.pth'))
    assert recorded.items() <= adapted['meta']['mmda'].items()
    assert 'after step 2, optim_wrapper.optimizer.lr went from 0.003 to 0.0.' in Path('out/report.html').read_text()
    assert 'make the same edit there' in capsys.readouterr().out
    assert all(text.encode() not in contents()['adapted.pth'] for text in (SECRET, os.getcwd(), 'adapted'))

    finished = contents()
    assert adapt(*options) == 0 and 'nothing to do' in capsys.readouterr().out
    assert adapt('--resume') == 1 and 'optimizer.lr went from 0.0 to 0.003' in capsys.readouterr().err
    assert adapt(*options, '--fps', 2) == 1 and '--fps was not the same' in capsys.readouterr().err
    assert adapt() == 1 and 'finished run' in capsys.readouterr().err
    assert adapt('--overwrite', checkpoint='out/adapted.pth') == 1 and 'is an input' in capsys.readouterr().err
    assert adapt('--overwrite') == 1 and 'config.py has been edited' in capsys.readouterr().err
    Path('out/config.py').unlink()
    del finished['config.py']
    assert adapt('--overwrite', target='absent') == 1 and adapt('--overwrite', '--dry-run') == 0
    assert contents() == finished

    labelled = ('--target-val', 'scenes/murky_test')
    assert adapt(*options, *labelled) == 1 and '--target-val was not the same' in capsys.readouterr().err
    Path('scenes/murky/images/upload.jpg').write_bytes(Path('scenes/murky/images/0000.jpg').read_bytes()[:80])
    assert adapt(*options) == 1 and 'upload.jpg' in capsys.readouterr().err and contents() == finished
    Path('scenes/murky/images/upload.jpg').unlink()

    shutil.copy('seg.pth', 'out/adapted.pth')
    assert adapt('--overwrite') == 1 and 'adapted.pth' in capsys.readouterr().err
    shutil.move('out/adapted.pth', 'out/training/mine.pth')
    Path('out/notes.txt').write_text('mine')
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run, 'train', lambda *args: exit(5))
        with pytest.raises(SystemExit):
            adapt('--overwrite')
    left = {name for name in contents() if not name.startswith('.mmda') and 'edited' not in name}
    assert left == {'config.py', 'run.json', 'stock.py', 'notes.txt', 'training/mine.pth'}
    assert not changes()


def test_a_changed_checkpoint_outlasts_the_next_and_a_validation_loader_alone_gives_an_export_its_steps():
    torch.save(dict(load_checkpoint('out/training/iter_2.pth'), note='mine'), 'out/training/iter_2.pth')
    append('seg.py', 'test_dataloader = test_evaluator = test_cfg = test_pipeline = None')
    assert adapt('--resume') == 0 and mmda('export', 'out/training/iter_3.pth', 'exported.pth') == 0
    assert load_checkpoint('out/training/iter_2.pth')['note'] == 'mine'
    steps = load_config('seg.py').val_dataloader.dataset.pipeline
    for path in ('out/adapted.pth', 'exported.pth'):
        assert stored_config(torch.load(path), path).test_dataloader.dataset.pipeline == steps


def test_moved_inputs_are_no_change_and_mim_train_keeps_to_the_folder():
    shutil.move('scenes/murky/images', 'elsewhere')
    os.rename('seg.pth', 'renamed.pth')
    assert adapt('--resume', '--dry-run', target='elsewhere', checkpoint='renamed.pth') == 0 and not changes()
    config = load_config('out/config.py')
    assert Path(config.work_dir).parent == Path('out').absolute() and config.load_from.endswith('renamed.pth')
    assert 'theirs' not in Path('out/config.py').read_text() + Path('out/stock.py').read_text()


def test_changes_from_every_side_add_up_and_last():
    append('seg.py', "optim_wrapper['optimizer']['lr'] = 0.001")
    append('out/stock.py', "train_dataloader['dataset']['pipeline'][3]['prob'] = 0.25")
    append('out/config.py', "custom_hooks[0]['momentum'] = 0.75")
    Path('scenes/murky/images/0001.jpg').unlink()
    for _ in range(2):
        assert adapt('--resume', '--dry-run', '--seed', 4, '--amp', '--set', 'weight=0.5', '--cfg-options', MEAN) == 0
        config = load_config('out/config.py')
        flip = next(step for step in config.train_dataloader.dataset.source.pipeline if step.type == 'RandomFlip')
        assert (config.optim_wrapper.optimizer.lr, flip.prob, config.custom_hooks[0].momentum) == (0.001, 0.25, 0.75)
        for change in (
            'to 0.001',
            'to 0.75',
            'to [1, 2, 3]',
            'seed went from 0 to 4',
            '2 of 3 images kept',
            'to 0.5.',
            'to True',
        ):
            assert changes().count(change) == 1
    assert os.getcwd() not in changes() and '0.25' in Path('out/stock.edited1.py').read_text()


def test_a_part_that_was_added_by_hand_outlasts_a_change_to_its_list():
    append('out/config.py', "custom_hooks.insert(0, dict(type='EmptyCacheHook'))")
    assert adapt('--resume', '--dry-run', '--set', 'guard=False') == 0
    hooks = load_config('out/config.py').custom_hooks
    assert hooks[0] == dict(type='EmptyCacheHook') and hooks[-1].act is False


def edited_hook():
    append('out/config.py', "custom_hooks[0]['momentum'] = 0.75")


def other_weights():
    checkpoint = load_checkpoint('seg.pth')
    checkpoint['state_dict']['backbone.conv1.weight'] += 1
    torch.save(checkpoint, 'seg.pth')


def other_target():
    shutil.copytree('scenes/murky_test/images', 'scenes/murky/images', dirs_exist_ok=True)
    Path('out/config.py').unlink()


def other_labels():
    for old, new in (('0000', 'x'), ('0001', '0000'), ('x', '0001')):
        os.rename(f'scenes/clear/labels/{old}.png', f'scenes/clear/labels/{new}.png')


@pytest.mark.parametrize(
    ('spoil', 'words', 'message'),
    [
        (None, (), 'Add --resume'),
        (other_weights, ('--resume',), 'another checkpoint'),
        (other_target, ('--resume',), 'the target data changed'),
        (other_labels, ('--resume',), 'the source data changed'),
        (None, ('--resume', '--method', 'source'), 'another --method'),
        (edited_hook, ('--resume', '--set', 'HealthGuard=None'), 'custom_hooks is not as'),
        (None, ('--resume', '--steps', 2), 'none is left'),
        (lambda: append('out/config.py', '_base_.model.decode_head.channels = 8'), ('--resume',), "model's shape"),
        (lambda: Path('out/run.json').write_text('{"mine": 1}'), ('--overwrite',), 'did not write'),
        (lambda: Path('out/training/iter_2.pth').write_text('mine'), ('--overwrite',), 'iter_2.pth'),
        (lambda: Path('out/training/iter_90.pth').write_text('mine'), ('--overwrite',), 'iter_90.pth'),
        (lambda: Path('out/adapted.pth').write_text('mine'), ('--resume',), 'did not write'),
    ],
)
def test_what_would_make_it_another_run_is_refused_and_nothing_is_touched(spoil, words, message, capsys):
    if spoil:
        spoil()
    before = contents()
    assert adapt(*words) == 1 and message in capsys.readouterr().err and contents() == before


def test_another_number_of_processes_and_a_cache_are_said_to_be_inexact():
    record = json.loads(Path('out/run.json').read_text())
    record['snapshot']['processes'] = 2
    Path('out/run.json').write_text(json.dumps(record))
    append(
        'out/config.py', "train_dataloader['dataset']['target']['pipeline'].insert(1, dict(type='mmdet.CachedMixUp'))"
    )
    assert adapt('--resume', '--dry-run') == 0
    assert 'processes went from 2 to 1' in changes() and 'CachedMixUp started again' in changes()


def test_a_folder_in_use_or_with_others_files_is_refused(capsys):
    with locked(Path('out')):
        assert adapt('--resume') == 1 and 'in use' in capsys.readouterr().err
    Path('mine').mkdir()
    Path('mine/config.py').write_text('x = 1')
    assert adapt('--overwrite', out='mine') == 1 and 'did not write' in capsys.readouterr().err
    assert adapt(out='scenes/murky/images/out') == 1 and 'lies inside' in capsys.readouterr().err
    assert os.listdir('mine') == ['config.py'] and not Path('scenes/murky/images/out').exists()


def test_a_config_that_was_edited_after_a_dry_run_is_not_lost(capsys):
    assert adapt('--dry-run', out='new') == 0
    append('new/config.py', "train_cfg['max_iters'] = 1  # mine")
    assert adapt(out='new') == 1 and 'edited' in capsys.readouterr().err
    assert adapt('--resume', '--dry-run', out='new') == 0 and '# mine' in Path('new/config.py').read_text()
