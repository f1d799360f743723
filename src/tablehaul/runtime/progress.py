"""How long steps report their progress: log lines, unless a caller installs a display."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

log = logging.getLogger(__name__)

Advance = Callable[[int], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]

_SECONDS_BETWEEN_LINES = 5


@contextmanager
def _log_lines(label: str, total: int | None) -> Iterator[Advance]:
    done = 0
    logged_at = time.monotonic()

    def advance(size: int) -> None:
        nonlocal done, logged_at
        done += size
        if time.monotonic() - logged_at >= _SECONDS_BETWEEN_LINES:
            logged_at = time.monotonic()
            share = f" ({done / total:.0%})" if total else ""
            log.info("%s: %s MB%s", label, f"{done / 1e6:,.0f}", share)

    yield advance


display: ContextVar[Display] = ContextVar("display", default=_log_lines)


@contextmanager
def also(extra: Display) -> Iterator[None]:
    """Within the block, progress goes to one more display."""
    current = display.get()

    @contextmanager
    def both(label: str, total: int | None) -> Iterator[Advance]:
        with current(label, total) as first, extra(label, total) as second:

            def advance(size: int) -> None:
                first(size)
                second(size)

            yield advance

    token = display.set(both)
    try:
        yield
    finally:
        display.reset(token)


def track(label: str, total: int | None) -> AbstractContextManager[Advance]:
    """Follow a step of `total` bytes. Call the result with each amount that is done."""
    return display.get()(label, total)
