"""`--time`, on a clock that the tests move."""

import itertools
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from mmda_plugins.adapt import planning, rehearsal, run
from mmda_plugins.cli import commands
from mmda_plugins.engine import deadline
from mmda_plugins.engine.deadline import Deadline, Pace
from support.tiny import DETECTOR, mmda

ADAPT = 'adapt', DETECTOR, '--target', 'scenes/murky', '--work-dir', 'out', '--resume', '--time'


def set_clock(monkeypatch, module, *times):
    """The last of the times stays."""
    readings = itertools.chain(times, itertools.repeat(times[-1]))
    monkeypatch.setattr(module, 'time', SimpleNamespace(monotonic=lambda: next(readings)))


@pytest.mark.parametrize(
    ('taken', 'steps'),
    [
        ([1] * 80, 80),  # as forecast
        ([2] * 80, 40),  # the ending will take twice as long too
        ([1] * 9 + [30] + [1] * 70, 61),  # one long step says nothing of the others
        ([200] * 80, 2),
    ],
)
def test_a_late_run_ends_with_time_for_its_ending(taken, steps, monkeypatch):
    set_clock(monkeypatch, deadline, 0, *itertools.accumulate(taken))
    hook, loop = Deadline(100.5, Pace(step=1, ending=9.1)), SimpleNamespace(_max_iters=80)
    for index in range(80):
        if index < loop._max_iters:
            hook.before_train_iter(SimpleNamespace(iter=index, max_iters=loop._max_iters, train_loop=loop), index)
    assert loop._max_iters == steps


@pytest.fixture
def timed(monkeypatch):
    """The command begins at 1000 s, and its plan is ready a minute later. A rehearsed step takes 2 s."""
    set_clock(monkeypatch, commands, 1000)
    set_clock(monkeypatch, planning, 1060, 1061, 1060)
    set_clock(monkeypatch, rehearsal, *range(1000))
    monkeypatch.setattr(planning, 'LONGEST_TIMING', 0)


@pytest.mark.usefixtures('timed')
def test_the_time_counts_from_the_commands_start(capsys):
    assert mmda(*ADAPT, '70s', rehearse=True) == 1
    assert '--time 70 s is too short' in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.usefixtures('timed')
def test_a_late_command_saves_reports_and_says_so_and_so_does_a_resumed_one(capsys, monkeypatch):
    def interrupt(folder):
        raise KeyboardInterrupt

    set_clock(monkeypatch, deadline, 1100, 1102, 1599)
    with monkeypatch.context() as patch:
        patch.setattr(run, 'write_results', interrupt)
        assert mmda(*ADAPT, '10m', rehearse=True) == 130
    assert 'ended after step 3 of' in capsys.readouterr().out
    set_clock(monkeypatch, planning, 1060, 1061, 1060)
    set_clock(monkeypatch, deadline, 1100, 1599)
    assert mmda(*ADAPT, '10m', rehearse=True) == 0
    assert 'ended after step 5 of' in capsys.readouterr().out
    assert 'ended after step 5 of' in Path('out/report.html').read_text()
    assert torch.load('out/training/iter_5.pth', weights_only=False)['meta']['iter'] == 5
