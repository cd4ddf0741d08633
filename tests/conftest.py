import os
import shutil

os.environ['OMP_NUM_THREADS'] = '1'  # two test processes share the cores, and results are then bit-exact
DEVICE = os.environ.get('MMDA_TEST_DEVICE', 'cpu')  # `make test-gpu` sets it to 'cuda'
if DEVICE == 'cpu':
    os.environ['CUDA_VISIBLE_DEVICES'] = ''

import pytest  # noqa: E402
import torch  # noqa: E402
from mmengine.registry import init_default_scope  # noqa: E402

from scenes import write_scenes  # noqa: E402
from support import tiny  # noqa: E402, F401  (it gives the default recipe a tiny encoder)
from support.browser import browser  # noqa: E402


@pytest.fixture(scope='session')
def pristine(tmp_path_factory):
    folder = tmp_path_factory.mktemp('pristine')
    write_scenes(folder / 'scenes', train=8, test=4)
    return folder


@pytest.fixture(autouse=True)
def here(pristine, tmp_path, monkeypatch):
    """Each test runs in a folder of its own, with its own `scenes/` and its own cache of file info."""
    shutil.copytree(pristine / 'scenes', tmp_path / 'scenes')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv('HF_HOME', os.environ.get('HF_HOME', os.path.expanduser('~/.cache/huggingface')))
    monkeypatch.setenv('XDG_CACHE_HOME', str(tmp_path / '.cache'))
    return tmp_path


@pytest.fixture(scope='module')
def chromium():
    with browser() as page:
        yield page


@pytest.fixture
def det():
    import mmda_plugins.det  # noqa: F401

    init_default_scope('mmdet')


@pytest.fixture
def seg():
    import mmda_plugins.seg  # noqa: F401

    init_default_scope('mmseg')


@pytest.fixture(params=[DEVICE])
def device(request):
    """Where a runner puts its model."""
    if request.param == 'cpu' and torch.__version__ < '2.3':
        pytest.skip('This torch has no float16 autocast or GradScaler for a CPU.')
    return request.param
