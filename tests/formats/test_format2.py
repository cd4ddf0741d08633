"""What users stored in format 2 opens and resumes. make_format2.py made the files; keep them for every later format."""

import hashlib
import json
import shutil
import tarfile
from pathlib import Path

import pytest
import torch

from mmda_plugins.engine.configs import load_config
from mmda_plugins.engine.safe_load import load_checkpoint
from support.micro import ARCHIVE, unpack
from support.tiny import mmda, same_weights, tiny_encoder_weights

pytestmark = pytest.mark.slow

SEG = ('seg.py', '--checkpoint', 'seg.pth')
SECOND_TEACHER = ('--set', 'foundation=test_vit', 'foundation_weights=vit.safetensors')


@pytest.fixture(autouse=True)
def stored(here, monkeypatch):
    """Unpack the files as if they had been made here."""
    unpack(root := here / 'format2', 'det.py', 'seg.p', 'stage', 'scenes')
    monkeypatch.chdir(root)
    shutil.copy(tiny_encoder_weights(), 'vit.safetensors')
    with tarfile.open(ARCHIVE.with_name('format2.tar.xz')) as archive:
        archive.extractall()
    digests = {}
    for path in (*root.glob('*/config.py'), *root.rglob('last_checkpoint'), *root.glob('*/run.json')):
        old = path.read_bytes()
        path.write_bytes(new := old.replace(b'/tmp/format2', bytes(root)))
        digests[hashlib.sha256(old).hexdigest()] = hashlib.sha256(new).hexdigest()
    for path in root.glob('*/run.json'):
        record = json.loads(path.read_text())
        record['planned']['digests'] = {name: digests.get(x, x) for name, x in record['planned']['digests'].items()}
        path.write_text(json.dumps(record))


def adapt(folder, *words):
    return mmda('adapt', *words, '--target', 'scenes/murky/images', '--steps', 6, '--work-dir', folder)


@pytest.mark.parametrize(
    ('folder', 'words'), [('unfinished_det', ('det.py',)), ('unfinished_seg', SEG + SECOND_TEACHER)]
)
def test_an_unfinished_run_goes_on_without_the_parts_that_have_gone(folder, words, capsys):
    before = load_checkpoint(f'{folder}/training/iter_3.pth')['state_dict']
    assert adapt(folder, *words, '--resume') == 0
    printed = capsys.readouterr().out
    assert 'steps 4 to 6' in printed and 'do not match' not in printed and Path(folder, 'report.html').exists()
    after = load_checkpoint(f'{folder}/training/iter_6.pth')
    assert {int(state['step']) for state in after['optimizer']['state'].values()} == {6}
    for key in ('foundation.probe.project.weight', 'foundation.shares') if 'seg' in folder else ():
        assert torch.equal(after['state_dict'][f'labeller.{key}'], before[key])


def test_an_unfinished_run_takes_the_commands_changes_and_keeps_its_own_recipe():
    before = load_config('unfinished_det/config.py')
    changes = ('--seed', 5, '--cfg-options', 'train_dataloader.batch_size=1')
    for _ in range(2):
        assert adapt('unfinished_det', 'det.py', '--resume', '--dry-run', *changes) == 0
        config = load_config('unfinished_det/config.py')
        assert (config.randomness.seed, config.train_dataloader.batch_size) == (5, 1)
        assert config.model == before.model and config.train_dataloader.dataset == before.train_dataloader.dataset


def test_a_finished_run_is_kept_and_exports_the_same_weights():
    made = Path('finished_seg/adapted.pth').read_bytes()
    assert adapt('finished_seg', *SEG, '--no-source', '--resume') == 0
    assert Path('finished_seg/adapted.pth').read_bytes() == made
    assert mmda('export', 'finished_seg/training/iter_6.pth', 'again.pth') == 0
    assert same_weights(*(torch.load(path)['state_dict'] for path in ('again.pth', 'finished_seg/adapted.pth')))


def test_rounds_go_on_and_translations_are_kept(capsys):
    kept = {path: path.stat().st_mtime_ns for pattern in ('*.png', '0*.jpg') for path in Path().rglob(pattern)}
    assert mmda('rounds', 'stage0.py', 'stage1.py', '--work-dir', 'rounds') == 0
    assert 'steps 2 to 2' in capsys.readouterr().out
    assert (
        mmda('translate', '--source', 'scenes/clear/images', '--target', 'scenes/murky/images', '--out', 'translated')
        == 0
    )
    assert all(path.stat().st_mtime_ns == time for path, time in kept.items())


def test_picked_images_are_labels_to_train_on_but_not_to_score_against(capsys):
    assert mmda('check', 'seg.py', '--target-labels', 'picked') == 0
    assert mmda('check', 'seg.py', '--target-val', 'picked') == 1 and 'predictions' in capsys.readouterr().err
