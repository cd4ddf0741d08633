import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from mmda_plugins import config_root
from mmda_plugins.cli.arguments import build_parser
from support.tiny import DETECTOR, ROOT, SEGMENTOR, det_config, mmda

pytestmark = pytest.mark.slow


def test_check_counts_images_and_objects_by_domain(capsys):
    det_config().dump('umt.py')
    discs = [
        sum(
            item['category_id'] == 1
            for item in json.loads(Path(f'scenes/{split}/boxes.json').read_text())['annotations']
        )
        for split in ('clear', 'murky_test')
    ]
    assert mmda('check', 'umt.py') == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ['images', '8', '8', '4'] in rows and ['disc', '(objects)', str(discs[0]), '-', str(discs[1])] in rows


@pytest.mark.parametrize('config', [DETECTOR, SEGMENTOR], ids=['det', 'seg'])
def test_check_names_a_bad_file_of_a_stock_config(config, capsys):
    assert mmda('check', config) == 0
    Path('scenes/murky_test/images/0003.jpg').write_text('not a picture')
    assert mmda('check', config) == 1 and '0003.jpg is truncated or is not an image' in capsys.readouterr().err


def test_copying_configs_keeps_the_users_edits():
    assert mmda('configs', '--copy', 'mine') == mmda('configs', '--copy', 'mine') == 0
    Path('mine/demo/detector.py').write_text('edited')
    assert mmda('configs', '--copy', 'mine') == 1 and Path('mine/demo/detector.py').read_text() == 'edited'


def test_the_wheel_holds_configs_and_template_and_asks_for_no_torch_mmcv_or_numpy():
    for name in ('mmda_plugins', 'configs'):
        shutil.copytree(ROOT / name, f'source/{name}')
    for name in ('setup.py', 'pyproject.toml', 'README.md'):
        shutil.copy(ROOT / name, 'source')
    subprocess.run(
        [sys.executable, '-c', 'from setuptools.build_meta import build_wheel; build_wheel("..")'],
        cwd='source',
        check=True,
        capture_output=True,
    )
    with zipfile.ZipFile(next(Path().glob('*.whl'))) as wheel:
        names = set(wheel.namelist())
        metadata = wheel.read(next(name for name in names if name.endswith('METADATA'))).decode()
    assert {f'mmda_plugins/configs/{path.relative_to(config_root())}' for path in config_root().rglob('*.py')} | {
        'mmda_plugins/assess/page/report.html'
    } <= names
    assert all('cyclegan' in line for line in re.findall(r'^Requires-Dist: (?:torch|mmcv|numpy).*', metadata, re.M))


@pytest.mark.parametrize(
    ('toolbox', 'stock', 'absent'), [('mmdet', DETECTOR, 'mmseg'), ('mmseg', SEGMENTOR, 'mmdet')], ids=['det', 'seg']
)
def test_the_documented_lines_train_with_the_other_toolboxes_absent(toolbox, stock, absent):
    lines = re.search(
        rf'## Your own {toolbox} config.*?```python\n(.*?)```', (ROOT / 'docs/own-config.md').read_text(), re.S
    )[1]
    Path('my_config.py').write_text(f'_base_ = {stock!r}\ncustom_imports = dict(imports=[])')
    Path('adapt.py').write_text(lines.replace('(1333, 800)', '(128, 96)'))
    shutil.move('scenes/murky/images', 'new_images')
    if toolbox == 'mmdet':
        assert mmda('translate', 'adapt.py') == 0
    script = (
        f'import sys, os, runpy; sys.modules.update({absent}=None, mmagic=None); import {toolbox}; '
        f'runpy.run_path(os.path.dirname({toolbox}.__file__) + "/.mim/tools/train.py", run_name="__main__")'
    )
    done = subprocess.run(
        [
            sys.executable,
            '-c',
            script,
            'adapt.py',
            '--cfg-options',
            'train_cfg.max_iters=2',
            'custom_hooks.0.burn_in=1',
            'default_hooks.logger.interval=1',
        ],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert re.search(r'target\.\S*loss', done.stdout) and 'Scoring the student' in done.stdout


def test_no_registered_name_is_a_toolboxs_own():
    import mmdet.registry
    import mmengine.registry
    import mmseg.registry
    from mmdet.utils import register_all_modules as register_det
    from mmseg.utils import register_all_modules as register_seg

    from mmda_plugins import data, det, engine, seg

    register_det(False)
    register_seg(False)
    ours = {name for package in (data, det, engine, seg) for name in package.__all__}
    owners = [
        registry.module_dict[name].__module__
        for toolbox in (mmengine, mmdet, mmseg)
        for registry in vars(toolbox.registry).values()
        if isinstance(registry, mmengine.Registry)
        for name in ours & set(registry.module_dict)
    ]
    assert len(owners) > 30 and all(owner.startswith('mmda_plugins') for owner in owners)


@pytest.mark.parametrize('option', ['--target', '--target-val', '--target-labels'])
@pytest.mark.parametrize('command', [('adapt', 'my.py', '--work-dir', 'out'), ('check', 'my.py')], ids=lambda x: x[0])
def test_a_repeated_option_keeps_every_path(command, option):
    given = build_parser().parse_args([*command, '--target', 'new', option, 'a', option, 'b', 'c'])
    assert getattr(given, option[2:].replace('-', '_'))[-3:] == ['a', 'b', 'c']
