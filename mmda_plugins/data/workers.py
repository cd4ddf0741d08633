"""Reading and writing on other threads while the network runs. OpenCV, Pillow and zlib let go of Python's lock."""

import contextlib
import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar('Item')
Result = TypeVar('Result')
WORKERS = min(os.cpu_count() or 1, 8)


def prefetched(function: Callable[[Item], Result], items: Iterable[Item], ahead: int = 2 * WORKERS) -> Iterator[Result]:
    """`map(function, items)`, of which workers keep up to `ahead` results ready."""
    waiting: deque[Future] = deque()
    with ThreadPoolExecutor(WORKERS) as pool:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def copies(items: Iterable[Item], count: int) -> list[Iterator[Item]]:
    """As `itertools.tee`, which would keep up to 57 images that every reader has passed."""
    source, queues = iter(items), [deque[Item]() for _ in range(count)]

    def reader(own: deque[Item]) -> Iterator[Item]:
        while True:
            if not own:
                for item in itertools.islice(source, 1):
                    for queue in queues:
                        queue.append(item)
            if not own:
                return
            yield own.popleft()

    return [reader(queue) for queue in queues]


@contextlib.contextmanager
def in_background(function: Callable[..., None], behind: int = 8) -> Iterator[Callable[..., None]]:
    """A stand-in for `function` whose calls a worker makes, in order. A later call, or the block's end, raises errors.

    A call waits while `behind` earlier ones are unfinished.
    """
    waiting: deque[Future] = deque()

    def call(*arguments: object) -> None:
        waiting.append(worker.submit(function, *arguments))
        if len(waiting) > behind:
            waiting.popleft().result()

    with ThreadPoolExecutor(1) as worker:
        yield call
        while waiting:
            waiting.popleft().result()
