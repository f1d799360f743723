"""Ordered parallel maps: over a file's chunks, and over whole datasets."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import TypeVar

from tablehaul.runtime import progress

Item = TypeVar("Item")
Result = TypeVar("Result")


@contextmanager
def mapped(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Iterator[Iterator[Result]]:
    """Yield the results in order, holding few at a time. No work outlasts the block."""
    pool = ThreadPoolExecutor(workers, thread_name_prefix="tablehaul")
    futures = (pool.submit(copy_context().run, work, item) for item in items)
    try:
        yield (future.result() for future in taken_ahead(futures, workers + 1))
    finally:
        pool.shutdown(cancel_futures=True)


def taken_ahead(items: Iterable[Item], count: int) -> Iterator[Item]:
    """Each item, once that many later ones have been taken."""
    waiting: deque[Item] = deque()
    for item in items:
        waiting.append(item)
        if len(waiting) > count:
            yield waiting.popleft()
    while waiting:
        yield waiting.popleft()


def side_by_side(work: Callable[[Item], Result], items: list[Item], lanes: int) -> list[Result]:
    """Run long jobs in the caller's context. If the caller is interrupted, so are they."""
    interrupted = threading.Event()

    def check(size: int) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt

    @contextmanager
    def watch(label: str, total: int | None) -> Iterator[progress.Advance]:
        # Signals reach only the main thread. The others notice when they report progress.
        check(0)
        yield check

    pool = ThreadPoolExecutor(lanes, thread_name_prefix="tablehaul")
    try:
        with progress.also(watch):
            futures = [pool.submit(copy_context().run, work, item) for item in items]
        return [future.result() for future in futures]
    finally:
        interrupted.set()
        pool.shutdown(cancel_futures=True)
