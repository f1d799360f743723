"""This module has the task that fetches the source."""

from prefect import task

from tablehaul.fetch.source import fetch
from tablehaul.records.files import Download
from tablehaul.tasks.policies import retried, step
from tablehaul.unpack.selection import Selection


@task(**retried())
def download(source: str, sha256: str | None, select: list[str]) -> Download:
    """Fetch the source, or reuse the downloaded copy if it is still current.

    Prefect never caches this task, because only the server knows whether the content has changed.
    """
    with step():
        return fetch(source, sha256, Selection(select).choose)
