"""Real child processes that start in milliseconds: they fork from a server that has the toolboxes imported."""

import multiprocessing
import os
import socket

_context = multiprocessing.get_context('forkserver')
_context.set_forkserver_preload(['mmda_plugins.det', 'mmda_plugins.seg', 'mmda_plugins.adapt.run', 'torch._dynamo'])


def _enter(folder, environment, function, args):
    os.chdir(folder)
    os.environ.update(environment)
    multiprocessing.set_start_method('fork', force=True)
    function(*args)


def start(function, *args, **environment):
    process = _context.Process(target=_enter, args=(os.getcwd(), {**os.environ, **environment}, function, args))
    process.start()
    return process


def finish(*processes, timeout=180):
    """The exit codes; a process that hangs is killed, and fails the test."""
    try:
        for process in processes:
            process.join(timeout)
            assert process.exitcode is not None, 'a process hangs'
        return [process.exitcode for process in processes]
    finally:
        for process in processes:
            process.kill()


def two_ranks(function, *args):
    """Run `function` in two processes, with the environment that torchrun would give them."""
    with socket.socket() as probe:
        probe.bind(('127.0.0.1', 0))
        port = str(probe.getsockname()[1])
    assert finish(
        *(
            start(
                function,
                *args,
                RANK=rank,
                LOCAL_RANK=rank,
                WORLD_SIZE='2',
                MASTER_ADDR='127.0.0.1',
                MASTER_PORT=port,
                GLOO_SOCKET_IFNAME='lo',
            )
            for rank in '01'
        )
    ) == [0, 0]
