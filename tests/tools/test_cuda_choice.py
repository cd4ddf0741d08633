from pathlib import Path

import pytest

from cuda_choice import Choice, Machine, choose, look_at_machine

LOGIN = Machine(nvcc=Path('nvcc'), nvcc_release=13)
H100 = LOGIN._replace(gpus=('9.0',), driver=580)
FORCED = dict(FORCE_CUDA='1', TORCH_CUDA_ARCH_LIST='8.0;9.0')


@pytest.mark.parametrize(
    ('machine', 'environment', 'built', 'archs'),
    [
        (LOGIN, {}, (), ()),
        (LOGIN, FORCED, (), ('8.0', '9.0')),
        (LOGIN, dict(FORCE_CUDA='1'), (), ('7.5', '8.0', '9.0+PTX')),
        (H100, {}, (), ('9.0',)),
        (H100, dict(TORCH_CUDA_ARCH_LIST='8.0 9.0'), (), ('8.0', '9.0')),
        # Nodes that share an environment keep its CUDA ops, with or without nvcc, or add to them.
        (Machine(), {}, ('9.0',), ('9.0',)),
        (Machine(('8.6',), 580), {}, ('8.0', '9.0'), ('8.0', '9.0')),
        (H100, {}, ('8.0',), ('8.0', '9.0')),
        (H100, {}, ('8.0+PTX',), ('8.0+PTX',)),
    ],
)
def test_cuda_ops_are_built_for_the_gpus_that_are_there_or_named(machine, environment, built, archs):
    assert choose(machine, environment, built) == Choice(archs)


@pytest.mark.parametrize(
    ('machine', 'environment', 'reason', 'hidden'),
    [
        (H100._replace(driver=535), {}, 'driver is 535', True),
        (H100._replace(gpus=('7.0',)), {}, 'capability 7.0', True),
        (H100._replace(nvcc_release=12), {}, "CUDA 12's", True),
        (H100._replace(nvcc=None, nvcc_release=None), {}, 'no nvcc', True),
        (H100, dict(FORCE_CUDA='0'), '', True),
        (LOGIN._replace(nvcc_release=12), FORCED, "CUDA 12's", False),
        (LOGIN, dict(FORCED, TORCH_CUDA_ARCH_LIST='7.0'), 'no code for compute capability 7.0', False),
    ],
)
def test_what_does_not_suit_the_pinned_torch_is_named_and_gives_a_cpu_set_up(machine, environment, reason, hidden):
    choice = choose(machine, environment)
    assert not choice.archs and reason in choice.note and choice.hide_gpus == hidden


def test_the_machine_is_read_from_nvidias_tools(here, monkeypatch):
    scripts = {
        'nvidia-smi': 'case $1 in *driver*) echo 535.104.05;; *) echo 8.6; echo 8.0; echo 8.6;; esac',
        'nvcc': 'echo Cuda compilation tools, release 12.2, V12.2.140',
    }
    Path('bin').mkdir()
    for name, script in scripts.items():
        Path('bin', name).write_text(f'#!/bin/sh\n{script}\n')
        Path('bin', name).chmod(0o755)
    monkeypatch.setenv('PATH', str(here / 'bin'))
    monkeypatch.setenv('CUDA_HOME', str(here))
    assert look_at_machine() == Machine(('8.0', '8.6'), 535, here / 'bin/nvcc', 12)
