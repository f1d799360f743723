"""The step that prefect.yaml has a worker take before each run."""

from tablehaul.runtime.settings import home_folder


def work_in_home() -> dict[str, str]:
    """Relative paths would otherwise lead into a temporary folder, which is deleted afterwards."""
    return {"directory": str(home_folder("."))}
