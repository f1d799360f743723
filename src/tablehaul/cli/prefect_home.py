"""Where the command has Prefect keep its state."""

import os
from pathlib import Path

from tablehaul.runtime.settings import home_folder


def set_prefect_home() -> None:
    """Keep Prefect's state under TABLEHAUL_HOME, unless PREFECT_HOME is set.

    The user's own Prefect profiles still apply.
    """
    if "PREFECT_HOME" not in os.environ:
        os.environ.setdefault("PREFECT_PROFILES_PATH", str(Path.home() / ".prefect/profiles.toml"))
        os.environ["PREFECT_HOME"] = str(home_folder("prefect"))
