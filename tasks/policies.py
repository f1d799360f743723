"""The two kinds of task: those with side effects, and those whose result is cached."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.runtime import task_run

from tablehaul.errors import TransientError, stating
from tablehaul.records.base import key_of
from tablehaul.runtime import progress
from tablehaul.runtime.settings import home_folder, settings
from tablehaul.tasks.artifacts import progress_bar

log = logging.getLogger(__name__)

NOTHING_CHANGED = "No table was changed."


latest_task_run: deque[str] = deque(maxlen=1)
"""A temporary server must not stop before it has recorded this run."""


@contextmanager
def step(state: str = NOTHING_CHANGED) -> Iterator[None]:
    """Wraps each task's body. `state` is what an error says about the data if it does not know."""
    latest_task_run.append(task_run.id)
    with stating(state), progress.also(progress_bar):
        yield


def _is_transient(task: object, run: object, state: State[Any]) -> bool:
    if not isinstance(state.data, TransientError):
        return False
    wait = state.data.wait_seconds
    log.warning("%s Trying again%s.", state.data.what, f" in {wait:.0f} s" if wait else "")
    time.sleep(wait)
    return True


def retried() -> dict[str, Any]:
    """Options for a task that always runs, and is tried again after a transient failure."""
    current = settings()
    return {
        "cache_policy": NO_CACHE,
        "persist_result": False,
        "retries": current.retries,
        "retry_delay_seconds": [current.retry_delay * 2**n for n in range(current.retries)] or 0,
        "retry_jitter_factor": 0.5,
        "retry_condition_fn": _is_transient,
    }


def cached(key: Callable[..., str]) -> dict[str, Any]:
    """Options for a task whose result follows from `key`, which takes the task's parameters."""
    return {
        # Results point into TABLEHAUL_HOME, so they are of no use to another.
        "cache_key_fn": lambda context, parameters: key_of(home_folder("."), key(**parameters)),
        "persist_result": True,
        "result_serializer": "json",
    }
