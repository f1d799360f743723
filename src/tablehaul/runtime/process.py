"""Process-wide settings, for tablehaul's own processes. The library leaves its caller's alone."""

import atexit
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

# Each chunk of a wide file makes thousands of objects, which Python's 700 would search often.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def collect_rarely() -> None:
    """Have the garbage collector run seldom, and pass over the objects that exist now.

    Importing Prefect creates very many long-lived objects, which the collector need not visit.
    """
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Python would otherwise search all of Numba's objects for garbage before it exits.
    atexit.register(gc.freeze)


@contextmanager
def gc_paused() -> Iterator[None]:
    """Pause garbage collection during a block of imports, and then `collect_rarely`."""
    gc.disable()
    try:
        yield
    finally:
        collect_rarely()
        gc.enable()


def use_system_allocator() -> None:
    """Have Arrow use the system's allocator, unless it is imported or the user has chosen one.

    Its own keeps what each thread has freed, which adds about 60 MB to a load's peak.
    """
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
