"""Build a ready environment from pinned versions, using the standard library alone.

    python tools/setup_env.py [--venv .venv]

mmcv has no wheel on PyPI, so it is compiled once for each Python, torch and CUDA and kept in
$XDG_CACHE_HOME/mmda-plugins, where later clones find it. On a login node without a GPU, set FORCE_CUDA=1 and
TORCH_CUDA_ARCH_LIST for CUDA ops; FORCE_CUDA=0 asks for the CPU alone.
"""

import argparse
import contextlib
import fcntl
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Iterator
from pathlib import Path

from cuda_choice import choose, look_at_machine

ROOT = Path(__file__).resolve().parent.parent
LOCK = ROOT / 'requirements' / 'lock.txt'
CACHE = Path(os.environ.get('XDG_CACHE_HOME') or Path.home() / '.cache') / 'mmda-plugins'
UV = 'uv==0.14.0'
MMCV = '2.1.0'
PYTHONS = ((3, 11), (3, 12))  # what the pinned versions have wheels for

PROBE = """
import json, platform, sys, sysconfig, torch
from torch.utils.cpp_extension import include_paths
print(json.dumps(dict(
    tag=f'{sys.implementation.cache_tag}-{platform.machine()}-torch{torch.__version__}',
    site=sysconfig.get_path('purelib'), include=include_paths())))
"""


@contextlib.contextmanager
def step(what: str, usual: str) -> Iterator[None]:
    print(f'[set-up] {what} (usually {usual}) ...', flush=True)
    start = time.monotonic()
    yield
    print(f'[set-up]   done in {time.monotonic() - start:.0f} s', flush=True)


def run(*command: object, env: dict[str, str] | None = None) -> str:
    """Run a command quietly; if it fails, stop with the end of what it printed."""
    words = [str(word) for word in command]
    done = subprocess.run(words, env={**os.environ, **(env or {})}, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f'{(done.stdout + done.stderr)[-6000:]}\n[set-up] failed: {" ".join(words)}')
    return done.stdout


def build_mmcv(python: Path, probe: dict, nvcc: Path | None, archs: tuple[str, ...], wheels: Path) -> None:
    env = {
        'MAX_JOBS': os.environ.get('MAX_JOBS', str(min(os.cpu_count() or 1, 16))),
        'CFLAGS': '-g0 -O3',
        'PATH': f'{python.parent}{os.pathsep}{os.environ["PATH"]}',
    }
    if nvcc:
        headers = Path(probe['site']) / 'nvidia' / 'cu13' / 'include'  # some toolkits lack cusparse.h
        env.update(
            FORCE_CUDA='1',
            TORCH_CUDA_ARCH_LIST=';'.join(archs),
            CUDA_HOME=str(nvcc.parent.parent),
            CPATH=os.pathsep.join(filter(None, [os.environ.get('CPATH'), str(headers)])),
        )
    else:
        env.update(FORCE_CUDA='0', CUDA_VISIBLE_DEVICES='')
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        work = Path(folder)
        pip = (python, '-m', 'pip')
        run(
            *pip,
            'download',
            '--no-deps',
            '--no-binary=mmcv',
            '--no-build-isolation',
            '-d',
            work,
            f'mmcv=={MMCV}',
            env=env,
        )
        if not nvcc:
            # Most of the time goes into parsing torch's headers for each of 77 files: parse them once.
            header = work / 'torch_types.h'
            header.write_text('#include <torch/types.h>\n')
            flags = '-g0 -O3 -DNDEBUG -fwrapv -fPIC'
            run(
                os.environ.get('CXX', 'c++'),
                '-x',
                'c++-header',
                '-std=c++17',
                *flags.split(),
                '-DTORCH_API_INCLUDE_EXTENSION_H',
                '-DTORCH_EXTENSION_NAME=_ext',
                *(f'-I{path}' for path in probe['include']),
                header,
                '-o',
                f'{header}.gch',
            )
            env['CFLAGS'] = f'{flags} -include "{header}"'
        run(
            *pip,
            'wheel',
            '--no-deps',
            '--no-build-isolation',
            '--no-cache-dir',
            '-w',
            work / 'wheels',
            work / f'mmcv-{MMCV}.tar.gz',
            env=env,
        )
        (work / 'wheels').rename(wheels)


def mmcv_wheel(python: Path, probe: dict, nvcc: Path | None, archs: tuple[str, ...]) -> Path:
    nvcc = nvcc if archs else None
    wheels = CACHE / f'mmcv-{MMCV}-{probe["tag"]}-{"sm" + "_".join(archs) if archs else "cpu"}'
    with open(CACHE / 'build.lock', 'w') as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not wheels.exists():
            if archs and not nvcc:
                sys.exit(f'[set-up] {wheels} is gone, and building it needs nvcc. For the CPU alone, set FORCE_CUDA=0.')
            with step(
                f'Compiling mmcv {MMCV} once, into {wheels}', '20 min on 2 cores' if nvcc else '3 min on 2 cores'
            ):
                build_mmcv(python, probe, nvcc, archs, wheels)
    return next(wheels.glob('*.whl'))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument('--venv', type=Path, default=ROOT / '.venv')
    folder = parser.parse_args().venv.resolve()
    python, stamp, machine = folder / 'bin' / 'python', folder / '.ready', look_at_machine()
    ready = stamp.read_text().splitlines() if stamp.exists() else []
    choice = choose(machine, os.environ, built=tuple(ready[2:]))
    if choice.note:
        print(f'[set-up] {choice.note}')
    sources = hashlib.sha256(LOCK.read_bytes() + (ROOT / 'setup.py').read_bytes() + bytes(ROOT)).hexdigest()
    state = [sources, f'hide_gpus={choice.hide_gpus}', *choice.archs]
    if ready == state:
        return
    if sys.version_info[:2] not in PYTHONS:
        sys.exit(
            '[set-up] The pinned versions need Python 3.11 or 3.12: run `make PYTHON=python3.11 ...`, or see '
            'docs/install.md for installing into an environment that you have.'
        )
    CACHE.mkdir(parents=True, exist_ok=True)
    install = (folder / 'bin' / 'uv', 'pip', 'install', '--python', python, '--no-deps')
    with step(f'Creating {folder}', '5 s'):
        if not python.exists():
            venv.create(folder, with_pip=True, symlinks=True)
        run(python, '-m', 'pip', 'install', UV)
    with step('Installing torch and the OpenMMLab toolboxes', '1 min and 4 GB the first time, then seconds'):
        run(*install, '-r', LOCK)
    probe = json.loads(run(python, '-c', PROBE))
    hiding = Path(probe['site']) / 'mmda_cpu_only.pth'  # Python runs its line at every start
    hiding.unlink(missing_ok=True)
    if choice.hide_gpus:
        hiding.write_text("import os; os.environ['CUDA_VISIBLE_DEVICES'] = ''\n")
    wheel = mmcv_wheel(python, probe, machine.nvcc, choice.archs)
    with step('Installing mmcv and mmda_plugins', '5 s'):
        run(*install, '--no-build-isolation', '--reinstall-package=mmcv', wheel, '-e', ROOT)
    with step('Importing the toolboxes once, so that later starts are quick', '20 s'):
        modules = 'mmda_plugins.det, mmda_plugins.seg, torch._dynamo, mim, matplotlib.pyplot, pytest'
        run(python, '-c', f'import {modules}', env={'PYTHONDONTWRITEBYTECODE': ''})
    stamp.write_text('\n'.join(state))


if __name__ == '__main__':
    main()
