"""Whether `setup_env.py` builds mmcv's CUDA ops, and for which GPUs. Standard library only."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

# What the pinned torch, built with CUDA 13, needs.
CUDA, DRIVER, OLDEST_GPU = 13, 580, 7.5
USUAL_GPUS = ('7.5', '8.0', '9.0+PTX')  # 8.0 runs on 8.x too, and the driver compiles PTX for later GPUs


class Machine(NamedTuple):
    gpus: tuple[str, ...] = ()  # compute capabilities
    driver: int | None = None
    nvcc: Path | None = None
    nvcc_release: int | None = None


class Choice(NamedTuple):
    archs: tuple[str, ...] = ()  # none means CPU ops only
    note: str = ''
    hide_gpus: bool = False  # torch would pick a GPU on which mmcv's ops, or its own, cannot run


def _printed(*command: str | Path) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True).stdout
    except OSError:
        return ''


def look_at_machine() -> Machine:
    drivers, gpus = (
        re.findall(r'^\d+\.\d+', _printed('nvidia-smi', f'--query-gpu={field}', '--format=csv,noheader'), re.MULTILINE)
        for field in ('driver_version', 'compute_cap')
    )
    homes = [os.environ.get('CUDA_HOME'), os.environ.get('CUDA_PATH')]
    folders = [*(f'{home}/bin' for home in homes if home), os.environ.get('PATH', ''), '/usr/local/cuda/bin']
    nvcc = shutil.which('nvcc', path=os.pathsep.join(folders))
    release = re.search(r'release (\d+)', _printed(nvcc, '--version')) if nvcc else None
    return Machine(
        tuple(sorted(set(gpus))),
        int(float(drivers[0])) if drivers else None,
        Path(nvcc).resolve() if nvcc else None,
        int(release[1]) if release else None,
    )


def _number(arch: str) -> float | None:
    """None for a name, such as 'Ampere'."""
    return float(found[0]) if (found := re.match(r'\d+\.\d+', arch)) else None


def runs_on(archs: tuple[str, ...], gpu: str) -> bool:
    """Code runs on later GPUs of its own generation, and with PTX on all later ones."""
    return any(
        (number := _number(arch)) is None or number <= float(gpu) and (int(number) == int(float(gpu)) or 'PTX' in arch)
        for arch in archs
    )


def choose(machine: Machine, environment: Mapping[str, str], built: tuple[str, ...] = ()) -> Choice:
    """`built` is what the environment already has: login and compute nodes often share one."""
    force, has_gpu = environment.get('FORCE_CUDA'), machine.driver is not None
    listed = tuple(environment.get('TORCH_CUDA_ARCH_LIST', '').replace(';', ' ').split())
    usable = tuple(gpu for gpu in machine.gpus if float(gpu) >= OLDEST_GPU)

    def cpu(reason: str) -> Choice:
        return Choice(note=f'{reason} This set-up is for the CPU only.', hide_gpus=has_gpu)

    if force == '0':
        return Choice(hide_gpus=has_gpu)
    unfit = ''
    if machine.driver is not None and machine.driver < DRIVER:
        unfit = f'The NVIDIA driver is {machine.driver}, and the pinned torch needs {DRIVER} or later.'
    elif machine.gpus and not usable:
        unfit = f'The GPU has compute capability {machine.gpus[-1]}, and the pinned torch needs {OLDEST_GPU} or more.'
    if built and listed in ((), built) and all(runs_on(built, gpu) for gpu in usable):
        return Choice(built, unfit)
    if force != '1' and (unfit or not has_gpu):
        return cpu(unfit) if unfit else Choice()
    if machine.nvcc_release != CUDA:
        found = f"nvcc is CUDA {machine.nvcc_release}'s" if machine.nvcc_release else 'There is no nvcc'
        return cpu(f"{found}, and mmcv's CUDA ops need CUDA {CUDA}'s: install it, set CUDA_HOME and run this again.")
    if old := [arch for arch in listed if (_number(arch) or OLDEST_GPU) < OLDEST_GPU]:
        listed = tuple(arch for arch in listed if arch not in old)
        unfit = f'{unfit} CUDA {CUDA} has no code for compute capability {", ".join(old)}.'.strip()
        if not listed:
            return cpu(unfit)
    return Choice(listed or tuple(sorted({*usable, *built})) or USUAL_GPUS, unfit)
