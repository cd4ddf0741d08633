"""What users stored in format 1 opens and resumes. make_format1.py made the files; keep them for every later format."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
import torch
from PIL import Image

from mmda_plugins.engine.configs import load_config
from mmda_plugins.engine.safe_load import load_checkpoint
from support.micro import unpack
from support.tiny import mmda, same_weights

pytestmark = pytest.mark.slow

MADE_IN = '/tmp/format1'
SEG = ('seg.py', '--checkpoint', 'seg.pth')


@pytest.fixture(autouse=True)
def stored(here, monkeypatch):
    """Unpack the files as if they had been made here: format 1 names its inputs by absolute path."""
    root = here / 'format1'
    unpack(root)
    monkeypatch.chdir(root)
    for path in (*root.glob('*/config.py'), *root.glob('*/run.json'), *root.rglob('last_checkpoint')):
        path.write_text(path.read_text().replace(MADE_IN, str(root)))
    for path in root.glob('*/run.json'):
        record = json.loads(path.read_text())
        record['written']['config.py'] = hashlib.sha256(path.with_name('config.py').read_bytes()).hexdigest()
        path.write_text(json.dumps(record))


def adapt(folder, *words):
    return mmda('adapt', *words, '--target', 'scenes/murky/images', '--steps', 6, '--work-dir', folder)


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob('[!.]*') if path.is_file()}


def went_on(before, after, steps):
    """Whether every weight was taken over, and the optimizer with its history."""
    moved = max(
        (after['state_dict'][key] - value).abs().max()
        for key, value in before['state_dict'].items()
        if key.endswith(('.weight', '.bias'))
    )
    return 0 < moved < 0.02 and max(int(state['step']) for state in after['optimizer']['state'].values()) == steps


@pytest.mark.parametrize(('folder', 'words'), [('unfinished_det', ('det.py',)), ('unfinished_seg', SEG)])
def test_an_unfinished_run_goes_on_with_its_own_config(folder, words, capsys):
    config, before = Path(folder, 'config.py').read_text(), load_checkpoint(f'{folder}/training/iter_4.pth')
    assert adapt(folder, *words, '--resume') == 0
    printed = capsys.readouterr().out
    assert 'steps 5 to 6' in printed and 'do not match' not in printed
    after = load_checkpoint(f'{folder}/training/iter_6.pth')
    assert went_on(before, after, 6) and Path(folder, 'config.py').read_text() == config
    assert [reading['step'] for reading in after['health']['readings']][-4:] == [3, 4, 5, 6]
    assert Path(folder, 'report.html').exists()


def test_an_unfinished_run_takes_another_rate_and_precision_but_no_other_terms(capsys):
    words = ('unfinished_seg', *SEG, '--resume', '--dry-run')
    assert adapt(*words, '--amp', '--cfg-options', 'optim_wrapper.optimizer.lr=0.001') == 0
    config = load_config('unfinished_seg/config.py')
    assert config.optim_wrapper.optimizer.lr == 0.001 and config.train_cfg.amp
    assert 'lr went from 0.003 to 0.001' in capsys.readouterr().out
    assert adapt(*words, '--set', 'weight=2') == 1 and 'model.terms is not as' in capsys.readouterr().err
    assert adapt(*words, '--seed', 5) == 0
    config = load_config('unfinished_seg/config.py')
    assert (config.optim_wrapper.optimizer.lr, config.train_cfg.get('amp'), config.randomness.seed) == (0.003, None, 5)
    assert config.model.self_training.threshold == 0.85 and 'The model was edited' not in capsys.readouterr().out


def test_an_unfinished_run_is_not_given_other_data_unnoticed(capsys):
    words = ('adapt', *SEG, '--work-dir', 'unfinished_seg', '--resume', '--steps', 6, '--target')
    assert mmda(*words, 'scenes/murky_test/images') == 1 and 'source.pipeline' in capsys.readouterr().err
    for name in ('images', 'labels'):
        shutil.copytree(f'scenes/clear/{name}', f'scenes/clear/copy/{name}')
    Image.open('scenes/clear/labels/0000.png').rotate(180).save('scenes/clear/copy/labels/0000.png')
    other = ('--dry-run', '--cfg-options', 'train_dataloader.dataset.data_root=scenes/clear/copy')
    assert mmda(*words, 'scenes/murky/images', *other) == 0 and 'the source data changed' in capsys.readouterr().out
    Path('scenes/murky/images').rename('moved')
    assert mmda(*words, 'moved') == 1 and 'must be where they were' in capsys.readouterr().err


def test_the_wrapper_that_amp_added_goes_with_amp_and_an_edit_stays():
    path = Path('unfinished_seg/run.json')
    path.write_text(path.read_text().replace('"amp": false', '"amp": true'))
    with open('unfinished_seg/config.py', 'a') as config, open('unfinished_seg/stock.py', 'a') as stock:
        config.write("optim_wrapper = dict(type='AmpOptimWrapper', loss_scale='dynamic')\n")
        stock.write("optim_wrapper['optimizer']['lr'] = 0.002\n")
    for _ in range(2):
        assert adapt('unfinished_seg', *SEG, '--resume', '--dry-run') == 0
        wrapper = load_config('unfinished_seg/config.py').optim_wrapper
        assert (wrapper.type, wrapper.optimizer.lr) == ('OptimWrapper', 0.002) and 'loss_scale' not in wrapper


def test_a_finished_run_is_kept_and_exports_the_same_weights():
    made = stamps('finished_seg')
    assert adapt('finished_seg', *SEG) == 1 and adapt('finished_seg', *SEG, '--resume') == 0
    assert stamps('finished_seg') == made
    assert mmda('export', 'finished_seg/training/iter_6.pth', 'again.pth') == 0
    assert same_weights(*(torch.load(path)['state_dict'] for path in ('again.pth', 'finished_seg/adapted.pth')))


def test_rounds_go_on_with_their_pseudo_labels_and_discriminator(capsys):
    kept = {**stamps('rounds/stage0'), **stamps('rounds/stage1/pseudo_labels')}
    before = load_checkpoint('rounds/stage1/iter_1.pth')
    assert mmda('rounds', 'stage0.py', 'stage1.py', '--work-dir', 'rounds') == 0
    printed = capsys.readouterr().out
    assert 'steps 2 to 2' in printed and 'do not match' not in printed
    assert went_on(before, load_checkpoint('rounds/stage1/iter_2.pth'), 2)
    assert kept.items() <= stamps('rounds').items()


def test_a_stopped_round_takes_another_rate_and_the_finished_stage_is_kept(capsys):
    kept = Path('rounds/stage0/iter_2.pth').read_bytes()
    before = load_checkpoint('rounds/stage1/iter_1.pth')['state_dict']
    words = [
        'rounds',
        'stage0.py',
        'stage1.py',
        '--work-dir',
        'rounds',
        '--cfg-options',
        'optim_wrapper.optimizer.lr=0.0',
    ]
    assert mmda(*words) == mmda(*words) == 0 and 'lr went from 0.003 to 0.0' in capsys.readouterr().out
    after = load_checkpoint('rounds/stage1/iter_2.pth')['state_dict']
    assert torch.equal(before['student.backbone.conv1.weight'], after['student.backbone.conv1.weight'])
    assert Path('rounds/stage0/iter_2.pth').read_bytes() == kept


def test_a_translated_set_is_kept_for_its_own_domains_only(capsys):
    made = stamps('translated/source_like')
    words = ('translate', '--source', 'scenes/clear/images', '--target', 'scenes/murky/images', '--out', 'translated')
    assert mmda(*words) == 0 and stamps('translated/source_like') == made
    assert mmda(*words, '--source', 'scenes/murky_test/images') == 1 and 'reference domain' in capsys.readouterr().err
