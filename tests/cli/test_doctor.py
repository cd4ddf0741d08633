import subprocess
import sys

import pytest

from mmda_plugins.cli.doctor import problems
from support.tiny import ROOT

MISSING, BROKEN = dict(error='ModuleNotFoundError', missing=True), dict(error='AssertionError', missing=False)
HEALTHY = {
    'torch': dict(version='2.11.0', gpu=False),
    'mim': dict(version='0.3.7'),
    'mmengine': dict(version='0.10.7'),
    'mmcv': dict(version='2.1.0'),
    'mmcv._ext': dict(cuda=False),
    'mmdet.models': dict(version='3.3.0'),
    'mmseg.models': MISSING,
    'mmagic.models': MISSING,
}


@pytest.mark.parametrize(
    ('changes', 'problem', 'fix'),
    [
        ({'mmcv': MISSING, 'mmcv._ext': MISSING, 'mmdet.models': BROKEN}, 'mmcv is missing', 'mmcv==2.1.0'),
        ({'mmcv': dict(version='2.2.0'), 'mmdet.models': BROKEN}, 'too new', 'mmcv==2.1.0'),
        ({'mmcv._ext': MISSING, 'mmdet.models': BROKEN}, 'no compiled ops', '--no-build-isolation'),
        ({'mmcv._ext': BROKEN, 'torch': dict(version='2.14.0', gpu=False)}, 'torch has changed', 'torch==2.11.0'),
        ({'torch': dict(version='2.11.0', gpu=True)}, 'no CUDA ops', 'FORCE_CUDA=1'),
        ({'mmseg.models': BROKEN}, 'mmseg cannot be imported', 'ftfy'),
        ({'mim': dict(error="No module named 'pkg_resources'", missing=False)}, 'mim', ',<80'),
        ({'mim': dict(error="module 'pkgutil' has no attribute 'ImpImporter'")}, 'mim', 'setuptools>=68'),
    ],
)
def test_each_problem_is_named_once_with_its_fix(changes, problem, fix):
    ((found, command),) = problems({**HEALTHY, **changes})
    assert problem in found and fix in command


def test_a_working_stack_has_no_problems_even_with_a_forks_newer_mmcv():
    assert problems(HEALTHY) == problems({**HEALTHY, 'mmcv': dict(version='2.3.2')}) == []


def test_it_runs_where_nothing_is_installed():
    code = (
        'import sys; from mmda_plugins.cli import doctor, main; '
        'doctor.PROBE = "import sys; sys.path = [p for p in sys.path if \'-packages\' not in p]" + doctor.PROBE; '
        'sys.exit(main(["doctor"]))'
    )
    done = subprocess.run([sys.executable, '-S', '-c', code], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1 and 'Fix: pip install torch==2.11.0' in done.stdout
