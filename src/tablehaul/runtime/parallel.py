"""Parallel maps that keep their order, and end when their caller is interrupted."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import TypeVar

from tablehaul.runtime import progress

Item = TypeVar("Item")
Result = TypeVar("Result")

# The system may give a signal to any thread, which does not wake the main one. Only that one can
# handle it, so no long wait sleeps for more than this at a time.
POLL_SECONDS = 0.1
# A job is to stop once one of these is set. There is one for each pool that it runs within.
_interruptions: ContextVar[tuple[threading.Event, ...]] = ContextVar("interruptions", default=())


def check_interrupted() -> None:
    """Raise KeyboardInterrupt in a job whose caller has given up. No signal reaches its thread."""
    if any(event.is_set() for event in _interruptions.get()):
        raise KeyboardInterrupt


def pause(seconds: float) -> None:
    """Sleep, in a way that an interruption ends in any thread."""
    deadline = time.monotonic() + seconds
    while (remaining := deadline - time.monotonic()) > 0:
        check_interrupted()
        time.sleep(min(remaining, POLL_SECONDS))


def _result(future: Future[Result]) -> Result:
    while not future.done():
        wait([future], POLL_SECONDS)
    return future.result()


@contextmanager
def _jobs(
    work: Callable[[Item], Result], workers: int
) -> Iterator[Callable[[Item], Future[Result]]]:
    """Yield a function that starts a job in the caller's context. Jobs end with the block."""
    pool, ended = ThreadPoolExecutor(workers, thread_name_prefix="tablehaul"), threading.Event()

    def start(item: Item) -> Future[Result]:
        context = copy_context()
        context.run(_interruptions.set, (*_interruptions.get(), ended))
        return pool.submit(context.run, work, item)

    try:
        yield start
    finally:
        ended.set()
        pool.shutdown(cancel_futures=True)


@contextmanager
def parallel_map(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Iterator[Iterator[Result]]:
    """Apply `work` to the items in threads, and yield an iterator over the results, in order.

    Only a few results are held at a time, and no work outlasts the block.
    """
    with _jobs(work, workers) as start:
        yield (_result(future) for future in prefetch(map(start, items), workers + 1))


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

    @contextmanager
    def interrupting_display(label: str, total: int | None) -> Iterator[progress.Advance]:
        check_interrupted()
        yield lambda size: check_interrupted()

    with _jobs(work, workers) as start:
        with progress.add_display(interrupting_display):
            futures = list(map(start, items))
        return list(map(_result, futures))
