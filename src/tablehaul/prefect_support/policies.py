"""What tasks share: a wrapper for their bodies, and their retry and cache options."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.context import TaskRunContext
from prefect.results import ResultRecord  # type: ignore[attr-defined]
from prefect.utilities.annotations import opaque

from tablehaul.errors import TransientError, data_state
from tablehaul.messages import render
from tablehaul.prefect_support.progress import progress_bar
from tablehaul.prefect_support.wording import worded
from tablehaul.records.base import key_of
from tablehaul.runtime import cache, progress
from tablehaul.runtime.parallel import pause
from tablehaul.runtime.settings import home_folder, settings

log = logging.getLogger(__name__)

Value = TypeVar("Value")

NOTHING_CHANGED = "No table was changed."
RUN_ONCE: dict[str, Any] = {"cache_policy": NO_CACHE, "persist_result": False}
"""The options of a task that is neither cached nor retried on its own."""


@contextmanager
def task_step() -> Iterator[None]:
    """Wrap a task's body, to publish its progress and to word its errors for the run's caller."""
    # A task's plain function has no run to show its progress in.
    shown = progress.add_display(progress_bar) if TaskRunContext.get() else nullcontext()
    with worded(), data_state(NOTHING_CHANGED), shown:
        yield


def unsearched(value: Value) -> Value:
    """Wrap a task's argument, which Prefect would otherwise search field by field for futures.

    That takes a noticeable time for a source of many files, columns or periods.
    """
    return cast(Value, opaque(value))


def _should_retry(failed: object, run: object, state: State[Any]) -> bool:
    """Return whether the task failed with a transient error, after any wait that it asks for."""
    if not isinstance(state.data, TransientError):
        return False
    what, wait = render(state.data.what, state.data.wording), state.data.wait_seconds
    log.warning("%s Trying again%s.", what, f" in {wait:.0f} s" if wait else "")
    pause(wait)
    return True


_SETTINGS = settings()
_DELAYS = [_SETTINGS.retry_delay * 2**n for n in range(_SETTINGS.retries)]
RETRIED: dict[str, Any] = {
    **RUN_ONCE,
    "retries": _SETTINGS.retries,
    "retry_delay_seconds": _DELAYS or 0,
    "retry_jitter_factor": 0.5,
    "retry_condition_fn": _should_retry,
}
"""The options of a task that always runs, and is retried after a transient failure."""


def cache_options(key: Callable[..., str]) -> dict[str, Any]:
    """Return the options for a task whose result Prefect caches while its `needed_files` last.

    `key` takes the task's arguments, and returns a digest of all that the result depends on. The
    result is stored in an entry of tablehaul's cache, and is evicted like the files that it names.
    """

    def result_path(context: TaskRunContext, parameters: dict[str, Any]) -> str:
        # A result points into TABLEHAUL_HOME, so it is of no use in a copy of that folder.
        digest = key_of("result", home_folder("."), key(**parameters))
        path = cache.entry("unpacked", digest) / "result.json"
        # Prefect would return a result whose files were deleted or changed.
        with suppress(FileNotFoundError, ValueError):
            if not cache.claim(
                ResultRecord[Any].deserialize(path.read_bytes()).result.needed_files
            ):
                path.unlink()
        return str(path)

    return {
        "cache_key_fn": result_path,
        # Keys are whole paths, since TABLEHAUL_HOME may change after a task is defined.
        "result_storage": Path(_SETTINGS.home.expanduser().resolve().anchor),
        "result_serializer": "json",
    }
