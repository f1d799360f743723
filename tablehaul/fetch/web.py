"""Download over HTTP into the cache, unless the cached copy is still current."""

import hashlib
import logging
from datetime import datetime
from email.message import Message
from email.utils import parsedate_to_datetime
from pathlib import Path, PurePosixPath

import httpx
from filelock import FileLock

from tablehaul.disk import Allowance, Stamped, read_record, replacing, write_record
from tablehaul.errors import TablehaulError, TransientError
from tablehaul.fetch.address import shown, url_identity, url_path
from tablehaul.fetch.download import Download
from tablehaul.phrases import printable
from tablehaul.progress import track
from tablehaul.records import Record
from tablehaul.settings import home_folder, settings

log = logging.getLogger(__name__)

_TRANSIENT_STATUSES = {408, 425, 429, 500, 502, 503, 504, 520, 521, 522, 523, 524}
_LOGIN_FIX = "The address needs a login, or its signature has expired."


class _Cached(Record):
    download: Download
    conditions: dict[str, str]
    """Request headers that make the server answer 304 if the content is the same."""


def fetch_url(url: str) -> Download:
    folder = home_folder("downloads") / url_identity(url)[:32]
    folder.mkdir(exist_ok=True)
    with FileLock(folder / "lock"):
        # Causes are dropped, because httpx's exceptions hold the whole URL.
        try:
            return _refresh(url, folder)
        except (httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.TooManyRedirects):
            raise TablehaulError(
                f"{shown(url)} is malformed, or redirects to nothing that can be downloaded.",
                "Check the address.",
            ) from None
        except httpx.RequestError as error:
            raise _failure(url, error) from None


def _refresh(url: str, folder: Path) -> Download:
    record = folder / "download.json"
    cached = _read(record)
    conditions = cached.conditions if cached else {}
    with httpx.stream(
        "GET",
        url,
        headers={"Accept-Encoding": "identity", "User-Agent": "tablehaul", **conditions},
        follow_redirects=True,
        timeout=settings().timeout,
    ) as response:
        if cached and conditions and _is_same(cached, response):
            log.info("%s is unchanged on the server: no download", shown(url))
            return cached.download
        _check_status(url, response)
        download = _save(url, response, folder)
        write_record(record, _Cached(download=download, conditions=_conditions(response)))
    if cached and cached.download.file.path != download.file.path:
        cached.download.file.path.unlink(missing_ok=True)
    log.info("Downloaded %s: %s bytes", download.address, f"{download.file.size:,}")
    return download


def _read(record: Path) -> _Cached | None:
    if not (cached := read_record(record, _Cached)):
        return None
    file = cached.download.file
    return cached if file.path.parent == record.parent and file.is_intact() else None


def _is_same(cached: _Cached, response: httpx.Response) -> bool:
    if response.status_code == 304:
        return True
    # Some servers send validators but ignore conditions. The body is then left unread.
    size = str(cached.download.file.size)
    return (
        response.status_code == 200
        and _conditions(response) == cached.conditions
        and response.headers.get("Content-Length", size) == size
    )


def _conditions(response: httpx.Response) -> dict[str, str]:
    headers = response.headers
    if headers.get("ETag", "").isascii() and "ETag" in headers:
        return {"If-None-Match": headers["ETag"]}
    modified, now = _date(headers.get("Last-Modified")), _date(headers.get("Date"))
    # A file from this very second could change again without getting a new date.
    if modified and modified != now:
        return {"If-Modified-Since": headers["Last-Modified"]}
    return {}


def _date(header: str | None) -> datetime | None:
    try:
        return parsedate_to_datetime(header) if header and header.isascii() else None
    except ValueError:
        return None


def _check_status(url: str, response: httpx.Response) -> None:
    status = response.status_code
    if status in (200, 203):
        return
    what = f"{shown(url)} answered {status} {httpx.codes.get_reason_phrase(status)}."
    if status in _TRANSIENT_STATUSES:
        raise TransientError(what, "Try again later.")
    raise TablehaulError(what, _LOGIN_FIX if status in (401, 403) else "Check the address.")


def _save(url: str, response: httpx.Response, folder: Path) -> Download:
    name = _file_name(url, response)
    length = response.headers.get("Content-Length")
    total = int(length) if length else None
    for leftover in folder.glob(".tablehaul-*"):
        leftover.unlink()
    allowance = Allowance(folder, f"Downloading {name}")
    allowance.expect(total or 0)
    # Gzip stays packed: unpacking notices a cut-off stream, which httpx's decoder does not.
    packed = response.headers.get("Content-Encoding", "").lower() == "gzip"
    digest = hashlib.sha256()
    received = folder / "received"
    with (
        replacing(received) as temporary,
        temporary.open("wb") as file,
        track(f"Downloading {name}", total) as advance,
    ):
        for block in response.iter_raw() if packed else response.iter_bytes():
            allowance.spend(len(block))
            file.write(block)
            digest.update(block)
            advance(len(block))
    path = folder / digest.hexdigest()
    # The same content keeps its file, which another run may be reading.
    if _has_digest(path, digest.hexdigest()):
        received.unlink()
    else:
        received.replace(path)
    return Download(
        address=shown(url),
        identity=url_identity(url),
        name=name,
        folder_name=printable(url_path(url).parent.name),
        file=Stamped.of(path),
        sha256=digest.hexdigest(),
    )


def _has_digest(path: Path, sha256: str) -> bool:
    if not path.exists():
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == sha256


def _file_name(url: str, response: httpx.Response) -> str:
    message = Message()
    message["Content-Disposition"] = response.headers.get("Content-Disposition", "")
    offered = PurePosixPath((message.get_filename() or "").replace("\\", "/")).name
    return printable(offered or url_path(url).name or response.url.host)


def _failure(url: str, error: httpx.RequestError) -> TablehaulError:
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return TablehaulError(
            f"{shown(url)}: the server's certificate is not trusted ({error}).",
            "If it is signed by your own authority, name that in SSL_CERT_FILE.",
        )
    if isinstance(error, httpx.TimeoutException):
        what = f"sent nothing for {settings().timeout:g} seconds (TABLEHAUL_TIMEOUT)"
    elif isinstance(error, httpx.ConnectError | httpx.ProxyError):
        what = f"could not be reached: {error}"
    else:
        what = f"was cut off before the download was complete: {error}"
    return TransientError(
        f"{shown(url)} {what.rstrip('.')}.", "Check the address and the network, and try again."
    )
