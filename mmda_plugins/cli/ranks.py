"""`--gpus N`: one process for each device, which start and stop together."""

import ctypes
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import Any

PR_SET_PDEATHSIG = 1
GRACE = 10  # seconds between asking a rank to stop and killing it


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(('127.0.0.1', 0))
        return probe.getsockname()[1]


def _die_with_parent() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def _exit(number: int, frame: Any) -> None:
    sys.exit(128 + number)


def _stop(ranks: list[subprocess.Popen]) -> None:
    for rank in ranks:
        rank.terminate()
    for rank in ranks:
        try:
            rank.wait(GRACE)
        except subprocess.TimeoutExpired:
            rank.kill()
            rank.wait()


def run_ranks(command: Sequence[str], count: int) -> int:
    """Run `command` `count` times with torchrun's environment. The first failure, or a signal, stops them all."""
    shared = dict(MASTER_ADDR='127.0.0.1', MASTER_PORT=str(_free_port()), WORLD_SIZE=str(count))
    shared.update(LOCAL_WORLD_SIZE=str(count), OMP_NUM_THREADS=os.environ.get('OMP_NUM_THREADS', '1'))
    heeded = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) != signal.SIG_IGN]
    handlers = {number: signal.signal(number, _exit) for number in heeded}  # nohup's choice stands
    ranks: list[subprocess.Popen] = []
    try:
        for rank in map(str, range(count)):
            environment = {**os.environ, **shared, 'RANK': rank, 'LOCAL_RANK': rank}
            ranks.append(subprocess.Popen(command, env=environment, preexec_fn=_die_with_parent))
        while None in (statuses := [process.poll() for process in ranks]) and not any(statuses):
            time.sleep(0.1)
        status = next(filter(None, statuses), 0)
        if status < 0:
            print(f'mmda: rank {statuses.index(status)} was ended by {signal.Signals(-status).name}.', file=sys.stderr)
        return status if status >= 0 else 128 - status
    finally:
        _stop(ranks)
        for number, handler in handlers.items():
            signal.signal(number, handler)
