"""Find the data files in the download."""

from prefect import task

from tablehaul.options import Limits
from tablehaul.records.files import Download
from tablehaul.tasks.policies import cached, step
from tablehaul.unpack.contents import Contents, contents_key, unpack


@task(name="unzip", **cached(contents_key))
def _unzip(download: Download, select: list[str], limits: Limits, one_table: bool) -> Contents:
    with step():
        return unpack(download, select, limits, one_table)


def unzip(download: Download, select: list[str], limits: Limits, one_table: bool) -> Contents:
    contents = _unzip(download, select, limits, one_table)
    if contents.claim():
        return contents
    # Prefect returns a cached result even after its files were deleted.
    return _unzip.with_options(refresh_cache=True)(download, select, limits, one_table)
