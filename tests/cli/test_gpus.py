import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from mmda_plugins.cli.ranks import run_ranks
from support.tiny import ROOT

pytestmark = pytest.mark.slow

RANK = """
import os, pathlib, sys, time
pathlib.Path('new' + os.environ['RANK']).write_text(str(os.getpid()))
os.rename('new' + os.environ['RANK'], 'pid' + os.environ['RANK'])
if sys.argv[1:] == [os.environ['RANK']]:
    while not os.path.exists('pid0'):
        time.sleep(0.02)
    sys.exit(3)
time.sleep(60)
"""


def soon(condition):
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def running(rank):
    try:
        return Path(f'/proc/{Path(f"pid{rank}").read_text()}/stat').read_text().rpartition(')')[2].split()[0] != 'Z'
    except OSError:
        return False


@pytest.mark.parametrize('number', [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_to_the_parent_stops_every_rank(number):
    code = (
        'import signal, sys; from mmda_plugins.cli.ranks import run_ranks; '
        'signal.signal(signal.SIGINT, signal.default_int_handler); signal.signal(signal.SIGHUP, signal.SIG_DFL); '
        f'sys.exit(run_ranks([sys.executable, "-S", "-c", {RANK!r}], 2))'
    )
    parent = subprocess.Popen([sys.executable, '-S', '-c', code], env=dict(os.environ, PYTHONPATH=str(ROOT)))
    assert soon(lambda: running(0) and running(1))
    parent.send_signal(number)
    assert parent.wait(20) != 0 and soon(lambda: not running(0) and not running(1))


def test_a_failing_rank_stops_the_others_and_gives_its_status():
    assert run_ranks([sys.executable, '-S', '-c', RANK, '1'], 2) == 3 and not running(0)
    assert run_ranks([sys.executable, '-S', '-c', 'pass'], 2) == 0
