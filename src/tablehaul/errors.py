"""The errors that tablehaul expects, and shows without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager

from tablehaul.messages import MessageLike, Wording, as_flag, joined, render


class TablehaulError(Exception):
    """What went wrong, the state of the data, and the fix. Only a TransientError is retried."""

    def __init__(self, what: MessageLike, fix: MessageLike = "", state: str = "") -> None:
        super().__init__(what)
        self.what = what
        self.fix = fix
        self.state = state
        self.wording: Wording = as_flag
        """How `str` writes options. A flow sets it to suit its caller."""
        self.run_url: str | None = None
        """The failed run's page in Prefect's UI."""

    @property
    def message(self) -> MessageLike:
        return joined(self.what, joined(self.state, self.fix, separator=" "), separator="\n")

    def __str__(self) -> str:
        return render(self.message, self.wording)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({render(self.what, self.wording)!r})"


class TransientError(TablehaulError):
    """A failure that may pass, such as a lost connection."""

    wait_seconds: float = 0
    """How long the server asked its client to wait."""


class UsageError(TablehaulError):
    """Options or settings that cannot be used as they were given."""


class RefusedError(TablehaulError):
    """A source that is not there, or is not given out. The reason is a status as in HTTP."""

    def __init__(self, what: MessageLike, fix: MessageLike = "", status: int = 404) -> None:
        super().__init__(what, fix)
        self.status = status


class NoTable(Exception):
    """A sound file that holds no table. It is an error only if the user asked for that file."""

    def __init__(self, what: MessageLike, fix: str = "", *, advice: MessageLike = "") -> None:
        super().__init__(what)
        self.what = what
        """What the file is, such as "an empty sheet"."""
        self.fix = fix
        self.advice = advice
        """How it could be loaded after all, which a warning also says."""


class Damage(Exception):
    """A sign that a file is corrupt or cut, which `reporting_damage` makes an error of."""


class LastResort(NoTable):
    """A file that can be read as a table, but beside other data more likely describes it."""


@contextmanager
def data_state(state: str) -> Iterator[None]:
    """Add `state`, the state of the data, to any error of the block that has none.

    An OSError is converted to a TablehaulError, so that it carries the state too.
    """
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
