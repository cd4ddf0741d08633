import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from mmda_plugins import __version__
from mmda_plugins.cli import commands
from mmda_plugins.cli.failures import explain
from mmda_plugins.engine.configs import load_config
from mmda_plugins.errors import InputError, machine_problem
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


@HOOKS.register_module()
class Raises(Hook):
    error = None

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        raise self.error


def caught(function, *args):
    try:
        function(*args)
    except Exception as error:
        return error


GPU_FULL = torch.cuda.OutOfMemoryError('CUDA out of memory. Tried to allocate 2.00 GiB.')
NO_OPS = RuntimeError('nms_impl: implementation for device cuda:0 not found.\n')


@pytest.mark.parametrize('rehearse', [True, False], ids=['rehearsal', 'training'])
@pytest.mark.parametrize(
    ('error', 'message'),
    [
        (GPU_FULL, 'The GPU is out of memory'),
        (caught(torch.empty, 2**58), 'The machine is out of memory'),
        (NO_OPS, 'without its CUDA ops. Run `mmda doctor`'),
    ],
    ids=['gpu', 'cpu', 'ops'],
)
def test_a_machine_that_falls_short_is_not_blamed_on_the_config(error, message, rehearse, capsys, monkeypatch):
    monkeypatch.setattr(Raises, 'error', error)
    Path('my.py').write_text(f"_base_ = {SEGMENTOR!r}\ncustom_hooks = [dict(type='Raises')]")
    assert mmda('adapt', 'my.py', '--target', 'scenes/murky', '--work-dir', 'out', '--steps', 2, rehearse=rehearse) == 1
    assert message in (printed := capsys.readouterr().err) and 'as it is configured' not in printed


@pytest.mark.parametrize(
    ('error', 'message'),
    [
        (caught(np.empty, 2**58), 'The machine is out'),
        (RuntimeError('DataLoader worker (pid 12) is killed by signal: Killed. '), 'The machine is out'),
        (RuntimeError('CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`'), 'The GPU is out'),
        (RuntimeError('unable to write to file </torch_1_2_0>: No space left on device (28)'), '/dev/shm'),
    ],
)
def test_a_shortage_is_found_behind_another_error(error, message):
    outer = InputError('The model cannot be built.')
    outer.__cause__ = error
    assert message in explain(outer)


def test_other_errors_are_no_shortage():
    assert not machine_problem(RuntimeError('size mismatch'))
    assert not machine_problem(InputError('These images cannot be read:\n  huge.png: MemoryError'))
