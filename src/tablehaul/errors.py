"""The errors that tablehaul expects: what went wrong, the state of the data, and the fix."""

from collections.abc import Iterator
from contextlib import contextmanager


class TablehaulError(Exception):
    """A failure that trying again would not cure."""

    def __init__(self, what: str, fix: str = "", state: str = "") -> None:
        super().__init__(what)
        self.what = what
        self.fix = fix
        self.state = state

    def __str__(self) -> str:
        return f"{self.what}\n{self.state} {self.fix}".replace("\n ", "\n").strip()


class TransientError(TablehaulError):
    """A failure that may pass, such as a lost connection. Only these are retried."""

    wait_seconds: float = 0
    """How long the other side asked to be left alone."""


class UsageError(TablehaulError):
    """Options or settings that cannot be used as given."""


@contextmanager
def stating(state: str) -> Iterator[None]:
    """Give the state of the data to any error that does not know it, the system's included."""
    try:
        yield
    except TablehaulError as error:
        error.state = error.state or state
        raise
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        raise TablehaulError(
            f"{where}{error.strerror or error}.",
            "Check the path, its permissions and the free disk space.",
            state,
        ) from error
