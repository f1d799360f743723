"""Download from Kaggle: a dataset or a competition, whole or one file of it."""

import logging
from contextlib import closing, suppress
from pathlib import PurePosixPath

from tablehaul.fetch.download_cache import shelf_of
from tablehaul.fetch.kaggle_address import KaggleAddress
from tablehaul.fetch.kaggle_client import Kaggle, NotFound
from tablehaul.fetch.web import refresh
from tablehaul.messages import printable
from tablehaul.records.base import key_of
from tablehaul.records.files import Download, Fetched

log = logging.getLogger(__name__)


def fetch_kaggle(address: KaggleAddress) -> Download:
    def download(file: Fetched, name: str) -> Download:
        files = [file.replace(name=printable(name))]
        return Download.of(str(address), key_of(str(address)), address.slug, files)

    with closing(Kaggle(address)) as kaggle:
        version = address.version or (kaggle.current_version() if address.owner else None)
        if not address.file:
            return download(_fetch(kaggle, address, version, None), f"{address.slug}.zip")
        # A page names a file without its folder, and large datasets may not give single files.
        with suppress(NotFound):
            file = _fetch(kaggle, address, version, address.file)
            return download(file, PurePosixPath(address.file).name).replace(picks=address.file)
        whole = download(_fetch(kaggle, address, version, None), f"{address.slug}.zip")
        return whole.replace(picks=address.file, select=[address.file])


def _fetch(
    kaggle: Kaggle, address: KaggleAddress, version: int | None, file: str | None
) -> Fetched:
    """A competition has no versions, so there the storage's ETag tells what is unchanged."""
    release = str(version or "")
    with shelf_of(key_of(str(address), file)) as shelf:
        if release and (stored := shelf.stored) and stored.release == release:
            log.info("%s is still at version %s: no download", address, release)
            return stored.fetched
        return refresh(shelf, kaggle.download_url(version, file), str(address), release)
