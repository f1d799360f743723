"""This module has parallel maps that keep their order, for a file's chunks and for datasets."""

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
def parallel_map(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Iterator[Iterator[Result]]:
    """Apply `work` to the items in threads, and yield an iterator over the results, in order.

    Only a few results are held at a time, and no work outlasts the block.
    """
    pool = ThreadPoolExecutor(workers, thread_name_prefix="tablehaul")
    futures = (pool.submit(copy_context().run, work, item) for item in items)
    try:
        yield (future.result() for future in prefetch(futures, workers + 1))
    finally:
        pool.shutdown(cancel_futures=True)


def prefetch(items: Iterable[Item], count: int) -> Iterator[Item]:
    """Yield the items in order, while staying `count` items ahead in the iterable."""
    waiting: deque[Item] = deque()
    for item in items:
        waiting.append(item)
        if len(waiting) > count:
            yield waiting.popleft()
    while waiting:
        yield waiting.popleft()


def run_concurrently(
    work: Callable[[Item], Result], items: list[Item], workers: int
) -> list[Result]:
    """Run long jobs in threads, in the caller's context, and return their results in order.

    If the caller is interrupted, so are the jobs.
    """
    interrupted = threading.Event()

    def check_interrupted(size: int) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt

    @contextmanager
    def interrupting_display(label: str, total: int | None) -> Iterator[progress.Advance]:
        # Signals reach only the main thread. The others notice when they report progress.
        check_interrupted(0)
        yield check_interrupted

    pool = ThreadPoolExecutor(workers, thread_name_prefix="tablehaul")
    try:
        with progress.add_display(interrupting_display):
            futures = [pool.submit(copy_context().run, work, item) for item in items]
        return [future.result() for future in futures]
    finally:
        interrupted.set()
        pool.shutdown(cancel_futures=True)
