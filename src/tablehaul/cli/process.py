"""Settings of the whole process, which are for the command to make and not for the library."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tablehaul.runtime.settings import home_folder


@contextmanager
def importing() -> Iterator[None]:
    """Prefect's import makes very many objects that stay, which the collector need not visit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def keep_prefect_at_home() -> None:
    """Prefect's state goes under TABLEHAUL_HOME, and the user's own profiles still apply."""
    if "PREFECT_HOME" not in os.environ:
        os.environ.setdefault("PREFECT_PROFILES_PATH", str(Path.home() / ".prefect/profiles.toml"))
        os.environ["PREFECT_HOME"] = str(home_folder("prefect"))
