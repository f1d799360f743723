"""Download over HTTP: not at all if the cached copy is current, and only the rest if it was cut."""

import logging
import re
from collections.abc import Iterator
from email.message import Message
from email.utils import collapse_rfc2231_value
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

import httpx
import pyarrow as pa

from tablehaul.errors import TransientError
from tablehaul.fetch import http
from tablehaul.fetch.address import shown, side_name, url_identity, url_path
from tablehaul.fetch.download_cache import Shelf, Version, shelf_of
from tablehaul.messages import printable
from tablehaul.records.files import Download, Fetched
from tablehaul.runtime.disk import BLOCK
from tablehaul.runtime.progress import track

log = logging.getLogger(__name__)

# A connection that brought this much is worth another at once, which counts as no retry.
_PROGRESS_BYTES = 1 << 20
# Arrow's gzip also reads zlib, and unlike httpx's decoders, its codecs notice a stream that is cut.
_CODECS = {"gzip": "gzip", "x-gzip": "gzip", "deflate": "gzip", "br": "brotli", "zstd": "zstd"}
_PACKED_NAME = re.compile(r"(?i).*\.(t?gz|zst)")


def fetch_url(url: str) -> Download:
    files = [_fetch(url)]
    parts = urlsplit(url)
    if parts.path.lower().endswith((".data", ".test", ".data.gz")):
        try:
            side = _fetch(parts._replace(path=side_name(parts.path)).geturl())
            files.append(side.replace(name=side_name(files[0].name)))
        except http.Refused:
            log.info("There is no .names file beside %s", shown(url))
    return Download.of(shown(url), url_identity(url), printable(url_path(url).parent.name), files)


def _fetch(url: str) -> Fetched:
    with shelf_of(url_identity(url)) as shelf:
        return refresh(shelf, url, shown(url))


def refresh(shelf: Shelf, url: str, label: str, release: str = "") -> Fetched:
    may_resume = True
    while True:
        _, before = shelf.begun
        try:
            if fetched := _attempt(shelf, url, label, release, may_resume):
                return fetched
        except TransientError as error:
            if not may_resume or shelf.begun[1] < before + _PROGRESS_BYTES:
                raise
            log.warning("%s Going on from there.", error.what)
        else:
            # A server that sends the rest in pieces is asked again. One that sent none is not.
            may_resume = shelf.begun[1] > before


def _attempt(shelf: Shelf, url: str, label: str, release: str, may_resume: bool) -> Fetched | None:
    """The file, or nothing if it takes another request."""
    stored = shelf.stored
    begun, offset = shelf.begun if may_resume else (Version(), 0)
    if offset:
        headers = {"Range": f"bytes={offset}-", "If-Range": begun.tag or begun.date}
    elif stored and stored.version and stored.release == release:
        tag, date = stored.version.tag, stored.version.date
        headers = {"If-None-Match": tag} if tag else {"If-Modified-Since": date}
    else:
        headers = {}
    with http.get(url, label, headers) as response:
        status, version, name = response.status_code, _version(response), _name(url, response)
        # Some servers send validators but ignore conditions. The body is then left unread.
        if stored and headers and not offset and (status == 304 or version == stored.version):
            log.info("%s is unchanged on the server: no download", label)
            return stored.fetched
        encoding = _encoding(label, name, response)
        if offset and status in (206, 416):
            if encoding or not _continues(response, version, begun, offset):
                shelf.begin(Version())
                return None
            log.info("%s: going on from byte %s", label, f"{offset:,}")
        elif status in (200, 203):
            offset = 0
            # A weak tag, or bytes that were packed on the way, may differ for the same content.
            is_exact = (
                not version.tag.startswith("W/") and "Content-Encoding" not in response.headers
            )
            shelf.begin(version if is_exact else Version())
        else:
            raise http.refusal(label, response)
        with track(f"Downloading {name}", version.size) as advance:
            advance(offset)
            rest = version.size and version.size - offset
            shelf.receive(name, rest, response.iter_raw(), advance)
    if offset and shelf.begun[1] != version.size:
        return None
    if encoding:
        _decode(shelf, label, name, encoding)
    fetched = shelf.finish(name, version, release)
    log.info("Downloaded %s: %s bytes", label, f"{fetched.file.size:,}")
    return fetched


def _version(response: httpx.Response) -> Version:
    headers = response.headers
    length = headers.get("Content-Length", "")
    if response.status_code == 206:
        length = headers.get("Content-Range", "").rpartition("/")[2]
    version = Version(size=int(length) if length.isdecimal() else None)
    if not response.is_success:
        return version
    if (tag := headers.get("ETag", "")) and tag.isascii():
        return version.replace(tag=tag)
    modified = http.date_of(headers.get("Last-Modified"))
    # A file from this very second could change again without getting a new date.
    if modified and modified != http.date_of(headers.get("Date")):
        return version.replace(date=headers["Last-Modified"])
    return version


def _continues(response: httpx.Response, version: Version, begun: Version, offset: int) -> bool:
    """Some servers honour Range but not If-Range, so the answer must itself show its version."""
    return (
        version.size is not None
        and version == begun.replace(size=begun.size or version.size)
        and response.headers.get("Content-Range", "").startswith(f"bytes {offset}-")
    )


def _encoding(label: str, name: str, response: httpx.Response) -> str | None:
    """The codec to undo. A .gz that is only labelled as encoded stays as it was published."""
    encoding = response.headers.get("Content-Encoding", "").strip().lower()
    if not response.is_success or _PACKED_NAME.fullmatch(name):
        return None
    # Anything else, such as "utf-8" or "identity", is a label and no compression.
    return _CODECS.get(encoding)


def _decode(shelf: Shelf, label: str, name: str, codec: str) -> None:
    packed = shelf.partial.replace(shelf.partial.with_name("encoded"))
    try:
        with track(f"Decoding {name}", None) as advance:
            shelf.receive(name, None, _decoded(packed, label, codec), advance)
    finally:
        packed.unlink()


def _decoded(path: Path, label: str, codec: str) -> Iterator[bytes]:
    try:
        with pa.input_stream(path, compression=codec) as stream:
            yield from iter(lambda: stream.read(BLOCK), b"")
    except OSError:
        raise TransientError(
            f"{label} was cut off, or is not in the Content-Encoding that it names.", "Try again."
        ) from None


def _name(url: str, response: httpx.Response) -> str:
    """The name that is offered, or else the address's, unless only its redirect has a suffix."""
    message = Message()
    message["Content-Disposition"] = response.headers.get("Content-Disposition", "")
    # Of filename and filename*, the latter is the exact one, and the only one to be a tuple.
    offers = [
        value for key, value in message.get_params([], "Content-Disposition") if key == "filename"
    ]
    offer = max(offers, key=lambda value: isinstance(value, tuple), default="")
    offered = PurePosixPath(collapse_rfc2231_value(offer).replace("\\", "/")).name
    asked, reached = url_path(url), url_path(str(response.url))
    own = reached.name if reached.suffix and not asked.suffix else asked.name
    return printable(offered or own or response.url.host)
