import subprocess
import sys
from pathlib import Path

import pytest

from mmda_plugins import __version__
from mmda_plugins.cli import commands
from mmda_plugins.engine.configs import load_config
from support.tiny import ROOT, SEGMENTOR, mmda


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        ('model = dict(', 'line 2'),
        ('model = backbone', "NameError: name 'backbone'"),
        ("custom_imports = dict(imports=['not_there'])", 'PYTHONPATH'),
        ("model = dict(backbone=dict(type='ResNot'))", 'ResNot'),
        ('model = dict(backbone=dict(deepth=18))', 'deepth'),
        ('model = dict(decode_head=dict(loss_decode=dict(loss_weight=2)))', 'type'),
    ],
)
def test_a_mistake_in_a_config_gets_one_message(text, message, capsys):
    Path('my.py').write_text(f'_base_ = {SEGMENTOR!r}\n{text}')
    assert mmda('adapt', 'my.py', '--target', 'scenes/murky', '--work-dir', 'out', '--dry-run') == 1
    assert message in capsys.readouterr().err


def test_custom_imports_finds_a_module_in_the_current_folder(monkeypatch):
    monkeypatch.setattr(sys, 'path', [path for path in sys.path if path])
    Path('beside_the_config.py').write_text('')
    Path('my.py').write_text("custom_imports = dict(imports=['beside_the_config'])")
    load_config('my.py')
    assert 'beside_the_config' in sys.modules


@pytest.mark.parametrize('failure', ['assert False, "too new"', 'import no_such_package'])
def test_a_toolbox_that_fails_on_import_points_to_the_doctor(failure):
    Path('mmengine.py').write_text(failure)
    Path('torch.py').write_text(failure)
    code = f'import sys; sys.path.append({str(ROOT)!r}); from mmda_plugins.cli import main; sys.exit(main())'
    done = subprocess.run([sys.executable, '-c', code, 'rounds', 'x.py'], capture_output=True, text=True)
    assert done.returncode == 1 and 'mmda doctor' in done.stderr and 'Traceback' not in done.stderr


def test_a_bug_keeps_its_traceback_and_any_error_can_show_its_own(monkeypatch):
    monkeypatch.setattr(commands, 'config_root', lambda: {}['bug'])
    with pytest.raises(KeyError):
        mmda('configs')
    monkeypatch.setenv('MMDA_TRACEBACK', '1')
    with pytest.raises(ValueError, match='absent.pth'):
        mmda('export', 'absent.pth')


def test_version(capsys):
    with pytest.raises(SystemExit):
        mmda('--version')
    assert capsys.readouterr().out == f'mmda-plugins {__version__}\n'
