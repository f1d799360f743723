"""Interruptible statements for psycopg2.

Python runs a signal's handler only between its own instructions, so Ctrl-C has no effect while
libpq waits for the server. Each statement therefore runs in a thread, for which its caller waits.
"""

import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

import psycopg2
from psycopg2 import extensions

from tablehaul.runtime.parallel import POLL_SECONDS, check_interrupted

Result = TypeVar("Result")

_SLOW_SECONDS = 2
_CANCEL_SECONDS = 5


class CancellableConnection(extensions.connection):
    """A connection that cancels its statement if the thread that runs it is interrupted."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.cursor_factory = _Cursor
        self.on_slow_statement: Callable[[], None] | None = None
        """Called in a thread of its own, ever less often, while a statement runs."""
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="tablehaul-statement")

    def commit(self) -> None:
        self.wait_for(super().commit)

    def close(self) -> None:
        super().close()
        self._thread.shutdown(wait=False)

    def wait_for(self, call: Callable[[], Result]) -> Result:
        """Return the result of a call that waits for the server."""
        if self.closed:
            return call()  # This raises psycopg2's own error.
        future = self._thread.submit(call)
        started, slow_after = time.monotonic(), _SLOW_SECONDS
        try:
            while not wait([future], POLL_SECONDS).done:
                check_interrupted()
                if self.on_slow_statement and time.monotonic() > started + slow_after:
                    run = partial(copy_context().run, self.on_slow_statement)
                    threading.Thread(target=run, daemon=True).start()
                    slow_after *= 4
        except BaseException:
            self._abort(future)
            raise
        return future.result()

    def _abort(self, statement: Future[Any]) -> None:
        """Cancel the statement, and cut the connection if the server does not answer to that."""
        deadline = time.monotonic() + _CANCEL_SECONDS
        # A request to cancel has no effect if it arrives before the statement does.
        while not statement.done() and time.monotonic() < deadline:
            with suppress(psycopg2.Error):
                self.cancel()
            wait([statement], 5 * POLL_SECONDS)
        if not statement.done():
            with (
                suppress(OSError, psycopg2.Error),
                socket.socket(fileno=socket.dup(self.fileno())) as link,
            ):
                link.shutdown(socket.SHUT_RDWR)
            wait([statement], _CANCEL_SECONDS)


class _Cursor(extensions.cursor):
    connection: CancellableConnection

    def execute(self, *args: Any, **kwargs: Any) -> None:
        self.connection.wait_for(partial(super().execute, *args, **kwargs))

    def executemany(self, *args: Any, **kwargs: Any) -> None:
        self.connection.wait_for(partial(super().executemany, *args, **kwargs))

    def copy_expert(self, *args: Any, **kwargs: Any) -> None:
        self.connection.wait_for(partial(super().copy_expert, *args, **kwargs))

    def fetchmany(self, *args: Any, **kwargs: Any) -> list[tuple[Any, ...]]:
        fetch = partial(super().fetchmany, *args, **kwargs)
        # Only a named cursor goes to the server for its rows.
        return self.connection.wait_for(fetch) if self.name else fetch()
