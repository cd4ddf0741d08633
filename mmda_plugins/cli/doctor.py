"""`mmda doctor`: what is wrong with an environment. It needs the standard library alone."""

import json
import re
import subprocess
import sys

from .. import __version__

# Run apart, since a mismatched binary can crash the interpreter. Each line is printed as soon as it is known.
PROBE = """
import importlib, json, warnings
warnings.simplefilter('ignore')
for name in ['numpy', 'torch', 'mim', 'mmengine', 'mmcv', 'mmcv._ext', 'mmdet.models', 'mmseg.models', 'mmagic.models']:
    print('\\nmmda', json.dumps([name, dict(error='importing it crashes Python')]), flush=True)
    try:
        module = importlib.import_module(name)
        found = dict(version=str(getattr(importlib.import_module(name.split('.')[0]), '__version__', '')))
        if name == 'torch':
            found['gpu'] = module.cuda.is_available()
        if name == 'mmcv._ext':
            found['cuda'] = module.get_compiling_cuda_version()[:1].isdigit()
    except Exception as error:
        missing = isinstance(error, ModuleNotFoundError) and error.name in (name, name.split('.')[0])
        found = dict(error=f'{type(error).__name__}: {error}', missing=missing)
    print('\\nmmda', json.dumps([name, found]), flush=True)
"""
BUILD_MMCV = (
    'pip install "setuptools<80" wheel ninja && {}pip install --force-reinstall --no-deps --no-cache-dir '
    '--no-build-isolation --no-binary mmcv mmcv==2.1.0'
)
TOOLBOXES = {
    'mmdet.models': 'pip install "mmdet==3.3.0"',
    'mmseg.models': 'pip uninstall -y mmseg; pip install "mmsegmentation==1.2.2" ftfy regex',
    'mmagic.models': 'pip install ".[cyclegan]"  (in a clone of mmda-plugins)',
}


def probe() -> dict[str, dict]:
    output = subprocess.run([sys.executable, '-c', PROBE], capture_output=True, text=True).stdout
    return dict(json.loads(line[5:]) for line in output.splitlines() if line.startswith('mmda ['))


def _release(found: dict) -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r'\d+', found.get('version', ''))[:2])


def problems(found: dict[str, dict]) -> list[tuple[str, str]]:
    """Each problem with its fix. One that follows from an earlier one is left out."""
    crashed = dict(error='not reached')
    torch, mmcv, ops = (found.get(name, crashed) for name in ('torch', 'mmcv', 'mmcv._ext'))
    if 'error' in torch:
        return [(f'torch cannot be imported ({torch["error"]})', 'pip install torch==2.11.0 torchvision==0.26.0')]
    build = BUILD_MMCV.format('FORCE_CUDA=1 ' if torch['gpu'] else '')
    if _release(torch) > (2, 11):
        build = (
            f'pip install torch==2.11.0 torchvision==0.26.0 && {build}'  # the newest that mmcv 2.1 is known to build on
        )
    works = [name for name in TOOLBOXES if 'error' not in found.get(name, crashed)]
    wrong = []
    if 'error' in found.get('mmengine', crashed):
        wrong.append(
            (f'mmengine cannot be imported ({found.get("mmengine", crashed)["error"]})', 'pip install mmengine==0.10.7')
        )
    if mmcv.get('missing'):
        wrong.append(('mmcv is missing', build))
    elif 'error' in mmcv:
        wrong += [] if wrong else [(f'mmcv cannot be imported ({mmcv["error"]})', build)]
    elif not (2, 0) <= _release(mmcv) < (2, 2) and not works:  # the maintained forks accept their own newer mmcv
        wrong.append(
            (
                f'mmcv {mmcv["version"]} is too {"new" if _release(mmcv) >= (2, 2) else "old"}: the toolboxes '
                'need 2.0 or 2.1',
                build,
            )
        )
    elif ops.get('missing'):
        wrong.append(
            (
                'mmcv has no compiled ops (it is mmcv-lite, or was built without torch)',
                f'pip uninstall -y mmcv-lite; {build}',
            )
        )
    elif 'error' in ops:
        wrong.append((f"mmcv's ops do not load, most likely because torch has changed ({ops['error']})", build))
    elif torch['gpu'] and not ops['cuda']:
        wrong.append(('there is a GPU, but mmcv has no CUDA ops (building them needs nvcc)', build))
    if not wrong:
        for name, fix in TOOLBOXES.items():
            if name not in works and not found.get(name, crashed).get('missing'):
                wrong.append((f'{name.split(".")[0]} cannot be imported ({found.get(name, crashed)["error"]})', fix))
        if not wrong and not {'mmdet.models', 'mmseg.models'} & set(works):
            wrong.append(('neither mmdet nor mmseg is installed', ' or '.join(list(TOOLBOXES.values())[:2])))
    mim = found.get('mim', {})
    if 'error' in mim and not mim.get('missing'):  # mmda itself runs without mim
        # pkg_resources is gone from new setuptools, and that of old ones fails on Python 3.12.
        wrong.append((f'mim cannot be imported ({mim["error"]})', 'pip install "setuptools>=68,<80" "openmim<0.3.8"'))
    return wrong


def examine() -> int:
    """Print the findings, and return the exit status."""
    print(
        f'mmda-plugins {__version__}, Python {sys.version.split()[0]} at {sys.executable}; importing each package ...',
        flush=True,
    )
    found = probe()
    for name, state in found.items():
        if name != 'mmcv._ext':
            shown = state.get('version', 'not installed' if state.get('missing') else 'broken')
            print(f'  {name.split(".")[0]:9} {shown}{" with a GPU" if state.get("gpu") else ""}')
    if (0,) < _release(found.get('torch', {})) < (2, 6):
        print('Note: before torch 2.6, loading a checkpoint runs any code that it holds. Open only files you trust.')
    wrong = problems(found)
    for problem, fix in wrong:
        print(f'Problem: {problem}.\n  Fix: {fix}')
    if not wrong:
        print('No problems found.')
    return 1 if wrong else 0
