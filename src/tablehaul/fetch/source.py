"""The entry point, which hands a source to the fetcher for its kind of address."""

import os
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path

from tablehaul.errors import TablehaulError, UsageError
from tablehaul.fetch.address import (
    SAMPLE,
    check_url,
    is_local,
    is_url,
    redact_url,
    remote_identity,
    url_identity,
)
from tablehaul.fetch.local import fetch_local
from tablehaul.fetch.sites.kaggle_address import kaggle_address
from tablehaul.fetch.sites.share_links import download_address
from tablehaul.fetch.source_lists import fetch_list, identify_list
from tablehaul.fetch.streams import SPOOLED, fetch_pipe, fetch_spooled
from tablehaul.messages import Message, printable
from tablehaul.options import SAMPLE_ADDRESS, Fetching
from tablehaul.records.base import key_of
from tablehaul.records.files import Choose, Download
from tablehaul.records.paths import native_path

_SAMPLE_NAME = "the packaged sample"


def _choose_all(root: str, names: list[str]) -> list[str]:
    return names


def fetch(
    source: str | list[str],
    sha256: str | None = None,
    choose: Choose = _choose_all,
    options: Fetching | None = None,
    select: Collection[str] = (),
) -> Download:
    """Fetch a source, and check it against `sha256` if that is given.

    `choose` picks the files to fetch from a folder, a bucket, a pattern or a dataset's page. Of a
    page, a file that `select` names exactly is fetched even if another has the same data.
    """
    fetch_one = partial(_fetch, choose=choose, options=options or Fetching(), select=select)
    if isinstance(source, list):
        download = fetch_list(source, *identify(source), fetch_one)
    else:
        download = fetch_one(source)
    if sha256 and download.sha256 != sha256.lower():
        raise TablehaulError(
            f"{download.address} has the SHA-256 {download.sha256}, not {sha256}.",
            Message.of("If the new content is expected, update {--sha256}."),
        )
    return download


def identify(source: str | list[str]) -> tuple[str, str]:
    """Return the address to show for a source, and the identity that its download would have.

    This needs no access to the source, which may be just what has failed.
    """
    if isinstance(source, list):
        return identify_list(source, identify)
    with suppress(UsageError, ValueError):
        if source == SAMPLE_ADDRESS:
            return _SAMPLE_NAME, key_of("sample")
        if address := kaggle_address(source):
            return str(address), key_of(str(address))
        if is_local(source := native_path(source)):
            path = printable(os.path.abspath(Path(source).expanduser()))  # noqa: PTH100
            return path, key_of(path)
        if not source.lower().startswith("http"):
            return redact_url(source), remote_identity(source)
        from tablehaul.fetch.sites.dataset_pages import usual_address

        if page := usual_address(source):
            return page, url_identity(page)
        return redact_url(url := download_address(source)), url_identity(url)
    return redact_url(source), key_of(source)


def _fetch(source: str, choose: Choose, options: Fetching, select: Collection[str]) -> Download:
    """Call the fetcher for this kind of source.

    Each fetcher of a remote source is slow to import, so only the sources that need it do so.
    """
    if source == SAMPLE_ADDRESS:
        # The sample is the same source wherever the package is installed.
        sample = fetch_local(SAMPLE, choose)
        return sample.replace(address=_SAMPLE_NAME, identity=key_of("sample"))
    if source.startswith(SPOOLED):
        return fetch_spooled(source)
    if address := kaggle_address(source):
        from tablehaul.fetch.sites.kaggle_data import fetch_kaggle

        return fetch_kaggle(address)
    if is_url(source := native_path(source)):
        check_url(source)
        if source.lower().startswith("http"):
            from tablehaul.fetch.sites.dataset_pages import fetch_web

            return fetch_web(source, choose, options, select)
        from tablehaul.fetch.remote.files import fetch_remote

        return fetch_remote(source, choose)
    if source in ("-", "/dev/stdin"):
        return fetch_pipe(None)
    path = Path(source).expanduser()
    return fetch_pipe(path) if path.is_fifo() else fetch_local(path, choose)
