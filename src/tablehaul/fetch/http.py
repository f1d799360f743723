"""Requests over HTTP: who may see which login, and what a failure means."""

import logging
import netrc
import os
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path

import httpx

from tablehaul.errors import TablehaulError, TransientError
from tablehaul.fetch.address import shown
from tablehaul.fetch.pages import download_address
from tablehaul.runtime.settings import settings

log = logging.getLogger(__name__)

TRANSIENT_STATUSES = {408, 425, 429, 500, 502, 503, 504, 520, 521, 522, 523, 524}
_LONGEST_WAIT_SECONDS = 600
_LOGIN_FIX = "The address needs a login, which ~/.netrc can give, or its signature has expired."


class Refused(TablehaulError):
    """The server answered, but not with the file."""


@contextmanager
def get(url: str, label: str, headers: dict[str, str]) -> Iterator[httpx.Response]:
    """A response whose body is still to be read. Errors name the `label`, never the URL."""
    logins = _netrc_logins()
    was_secure = False

    def prepare(request: httpx.Request) -> None:
        """Called for each hop. httpx has already dropped the login of another host or port."""
        nonlocal was_secure
        request.url = httpx.URL(download_address(str(request.url)))
        is_secure = request.url.scheme == "https"
        if (login := logins.get(request.url.host)) and (is_secure or not was_secure):
            request.headers.setdefault("Authorization", f"Basic {login}")
        was_secure |= is_secure

    headers = {"Accept-Encoding": "identity", "User-Agent": "tablehaul", **headers}
    logging.getLogger("httpx").addFilter(_hide_address)
    # Causes are dropped, because httpx's exceptions hold the whole URL.
    try:
        with (
            _client(prepare) as client,
            client.stream("GET", url, headers=headers, follow_redirects=True) as response,
        ):
            yield response
    except (httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.TooManyRedirects):
        raise TablehaulError(
            f"{label} is malformed, or redirects to nothing that can be downloaded.",
            "Check the address.",
        ) from None
    except httpx.RequestError as error:
        raise _failure(label, error) from None


def _client(prepare: Callable[[httpx.Request], None]) -> httpx.Client:
    try:
        return httpx.Client(timeout=settings().timeout, event_hooks={"request": [prepare]})
    except (ImportError, ValueError, httpx.InvalidURL):
        raise TablehaulError(
            "The proxy in HTTP_PROXY, HTTPS_PROXY or ALL_PROXY cannot be used.",
            "Write it as http://host:port; a SOCKS proxy needs: pip install socksio",
        ) from None


def _hide_address(record: logging.LogRecord) -> bool:
    """httpx logs each of our requests with its whole URL."""
    if isinstance(record.args, tuple):
        record.args = tuple(shown(str(a)) if isinstance(a, httpx.URL) else a for a in record.args)
    return True


def _netrc_logins() -> dict[str, str]:
    """By host. The entry `default` is left out, since it would go to whoever is asked."""
    path = Path(os.environ.get("NETRC") or "~/.netrc").expanduser()
    try:
        hosts = netrc.netrc(path).hosts
    except FileNotFoundError:
        return {}
    except (netrc.NetrcParseError, OSError, UnicodeError):
        log.warning("%s cannot be read, and is not used.", path)  # The reason may quote a password.
        return {}
    return {
        host.lower(): b64encode(f"{user}:{password}".encode()).decode()
        for host, (user, _, password) in hosts.items()
        if host != "default"
    }


def date_of(header: str | None) -> datetime | None:
    with suppress(ValueError):
        if header and header.isascii():
            date = parsedate_to_datetime(header)
            return date if date.tzinfo else date.replace(tzinfo=UTC)
    return None


def refusal(label: str, response: httpx.Response) -> TablehaulError:
    status = response.status_code
    what = f"{label} answered {status} {httpx.codes.get_reason_phrase(status)}."
    if status in TRANSIENT_STATUSES:
        return later(what, response.headers.get("Retry-After", ""))
    if status == 407:
        return TablehaulError(what, "Check the login in HTTP_PROXY.")
    return Refused(what, _LOGIN_FIX if status in (401, 403) else "Check the address.")


def later(what: str, retry_after: str) -> TablehaulError:
    """A failure to try again, after as long as the header Retry-After asks."""
    seconds = float(retry_after) if retry_after.isdecimal() else 0
    if date := date_of(retry_after):
        seconds = max(0, (date - datetime.now(UTC)).total_seconds())
    if seconds > _LONGEST_WAIT_SECONDS:
        return TablehaulError(what, f"It asks to be left alone for {seconds / 60:,.0f} minutes.")
    error = TransientError(what, "Try again later.")
    error.wait_seconds = seconds
    return error


def _failure(label: str, error: httpx.RequestError) -> TablehaulError:
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return TablehaulError(
            f"{label}: the server's certificate is not trusted ({error}).",
            "If it is signed by your own authority, name that in SSL_CERT_FILE.",
        )
    if isinstance(error, httpx.TimeoutException):
        what = f"sent nothing for {settings().timeout:g} seconds (TABLEHAUL_TIMEOUT)"
    elif isinstance(error, httpx.ConnectError | httpx.ProxyError):
        what = f"could not be reached: {error}"
    else:
        what = f"was cut off before the download was complete: {error}"
    return TransientError(
        f"{label} {what.rstrip('.')}.", "Check the address and the network, and try again."
    )
