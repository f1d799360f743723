"""FTP and SFTP servers, as subclasses of fsspec's file systems.

SftpServer overrides fsspec's private `_connect`, since no option gives it the known hosts' keys.
"""

import ftplib
import stat
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, cast
from urllib.parse import unquote, urlsplit

import paramiko
from fsspec.implementations.ftp import FTPFileSystem
from fsspec.implementations.sftp import SFTPFileSystem
from paramiko.hostkeys import HostKeyEntry, InvalidHostKey

from tablehaul.errors import TablehaulError
from tablehaul.fetch import waiting
from tablehaul.fetch.listing import Entry, Kind
from tablehaul.fetch.logins import netrc_logins
from tablehaul.fetch.remote.ftp_listing import list_folder
from tablehaul.runtime.disk import BLOCK

_KNOWN_HOSTS = ("/etc/ssh/ssh_known_hosts", "~/.ssh/known_hosts")
# SFTP is slow unless many reads are under way at once. They are held in memory.
_SFTP_WINDOW = 8 << 20
_SFTP_READ = 1 << 15
# A file from the last moments could change again without getting a new time.
_SETTLED_SECONDS = 2


@contextmanager
def connect(url: str) -> Iterator[tuple[Any, str]]:
    """Yield the file system of an ftp:// or sftp:// address, and the address's path."""
    parts = urlsplit(url)
    user, password = netrc_logins().get(parts.hostname or "", (None, None))
    if parts.username and (parts.password or unquote(parts.username) != user):
        user, password = unquote(parts.username), parts.password and unquote(parts.password)
    kind, port = (FtpServer, 21) if parts.scheme == "ftp" else (SftpServer, 22)
    system = kind(
        parts.hostname,
        port=parts.port or port,
        username=user,
        password=password,
        timeout=waiting.timeout(),
        skip_instance_cache=True,
    )
    with closing(system):
        # A question mark is a wildcard here, and begins no query.
        yield system, "/" + unquote(url.partition("://")[2].partition("/")[2]).strip("/")


def _tag(modified: datetime) -> str:
    """Return a stand-in for a file's ETag: its modification time, unless that is too recent."""
    is_settled = abs(time.time() - modified.timestamp()) > _SETTLED_SECONDS
    return modified.isoformat() if is_settled else ""


class FtpServer(FTPFileSystem):  # type: ignore[misc]
    """fsspec's FTP file system, with exact details and streamed downloads."""

    def info(self, path: str, **options: Any) -> dict[str, Any]:
        """Ask for a file's own details, since its folder's listing may be vague or forbidden."""
        self.ftp.voidcmd("TYPE I")
        try:
            size = self.ftp.size(path)
        except ftplib.error_perm:
            return dict(super().info(path))
        info = {"name": path, "type": "file", "size": size}
        with suppress(ftplib.error_perm, ValueError):
            stamp = self.ftp.voidcmd(f"MDTM {path}")[4:18]
            info["etag"] = _tag(datetime.strptime(stamp, "%Y%m%d%H%M%S").replace(tzinfo=UTC))
        return info

    def entries(self, path: str) -> list[Entry]:
        try:
            return list_folder(self.ftp, path)
        except ftplib.error_perm as error:
            if not self.exists(path):  # FTP has one code for what is missing and what is forbidden.
                raise FileNotFoundError from None
            raise PermissionError(f"it cannot be listed: {error}") from None

    def read_from(self, path: str, offset: int, size: int) -> Iterator[bytes]:
        self.ftp.voidcmd("TYPE I")
        try:
            link, unwanted = self.ftp.transfercmd(f"RETR {path}", offset or None), 0
        except ftplib.error_perm:
            if not offset:
                raise
            link, unwanted = self.ftp.transfercmd(f"RETR {path}"), offset  # It cannot resume.
        with link:
            while block := link.recv(BLOCK):
                yield block[unwanted:]
                unwanted = max(0, unwanted - len(block))
        self.ftp.voidresp()

    def close(self) -> None:
        self.ftp.close()


class SftpServer(SFTPFileSystem):  # type: ignore[misc]
    """fsspec's SFTP file system, for a host whose key the user already knows.

    fsspec's own reads no known_hosts file, and by default trusts any key.
    """

    def _connect(self) -> None:
        self.client = paramiko.SSHClient()
        self.client.set_missing_host_key_policy(_Refuse())
        for host, key in _known_hosts():
            self.client.get_host_keys().add(host, key.get_name(), key)
        timeout = self.ssh_kwargs["timeout"]
        try:
            self.client.connect(self.host, **self.ssh_kwargs, auth_timeout=timeout)
            channel = self.client.get_transport().open_session()  # type: ignore[union-attr]
            channel.settimeout(timeout)
            channel.invoke_subsystem("sftp")
            self.ftp = paramiko.SFTPClient(cast(paramiko.Channel, _SftpChannel(channel)))
        except BaseException as error:
            self.client.close()
            if isinstance(error, paramiko.BadHostKeyException):
                raise _untrusted(self.host, error.key, "is not the one in known_hosts") from None
            if isinstance(error, paramiko.AuthenticationException) or "No authent" in str(error):
                raise PermissionError(str(error)) from None
            raise

    def info(self, path: str, **options: Any) -> dict[str, Any]:
        info = super().info(path)
        return {**info, "etag": _tag(info["mtime"])}

    def entries(self, path: str) -> Iterator[Entry]:
        """Yield a folder's entries. A broken link counts as a file, which fails if it is wanted."""
        for found in self.ftp.listdir_attr(path):
            name, mode = found.filename, found.st_mode or stat.S_IFLNK
            if stat.S_ISLNK(mode):
                is_folder = self.isdir(f"{path.rstrip('/')}/{name}")
                yield Entry(name, Kind.LINKED_FOLDER if is_folder else Kind.FILE)
            elif stat.S_ISDIR(mode):
                yield Entry(name, Kind.FOLDER)
            elif stat.S_IFMT(mode) in (stat.S_IFREG, 0):
                yield Entry(name, Kind.FILE, found.st_size or 0)

    def read_from(self, path: str, offset: int, size: int) -> Iterator[bytes]:
        file = self.ftp.open(path, "rb")
        for window in range(offset, size, _SFTP_WINDOW):
            starts = range(window, min(window + _SFTP_WINDOW, size), _SFTP_READ)
            yield from file.readv([(at, min(_SFTP_READ, size - at)) for at in starts])
        # A failure closes the connection instead, since this waits for every read under way.
        file.close()

    def close(self) -> None:
        self.client.close()


class _SftpChannel:
    """An SSH channel on which a request over a lost connection fails at its answer.

    paramiko sends reads ahead from a thread that cannot be stopped, and that would print a
    traceback if sending failed.
    """

    def __init__(self, channel: paramiko.Channel) -> None:
        self._channel = channel

    def __getattr__(self, name: str) -> Any:
        return getattr(self._channel, name)

    def send(self, data: bytes) -> int:
        try:
            self._channel.sendall(data)
        except (OSError, EOFError) as error:
            if isinstance(error, TimeoutError):  # The connection may still be open.
                raise
        return len(data)


class _Refuse(paramiko.MissingHostKeyPolicy):
    def missing_host_key(self, client: Any, hostname: str, key: paramiko.PKey) -> None:
        raise _untrusted(hostname, key, "is not in known_hosts")


def _untrusted(host: str, key: paramiko.PKey, why: str) -> TablehaulError:
    return TablehaulError(
        f"The SSH key of {host}, {key.fingerprint}, {why}, so no login was sent.",
        "Have the server's owner confirm that fingerprint. Then connect once with sftp or ssh, as"
        " the user who runs tablehaul, to enter it in ~/.ssh/known_hosts.",
    )


def _known_hosts() -> list[tuple[str, paramiko.PKey]]:
    """Return OpenSSH's known hosts with their keys, except for keys that are revoked.

    paramiko's own reader fails at a line with a marker, such as @cert-authority.
    """
    known, revoked = [], []
    for path in (Path(name).expanduser() for name in _KNOWN_HOSTS):
        lines = path.read_text("ascii", errors="replace").splitlines() if path.is_file() else []
        for line in map(str.strip, lines):
            with suppress(InvalidHostKey, paramiko.SSHException, ValueError):
                text = line.removeprefix("@revoked").strip()
                if text.startswith(("#", "@")) or not (entry := HostKeyEntry.from_line(text)):
                    continue
                if text == line:
                    known += [(host, entry.key) for host in entry.hostnames]
                else:
                    revoked.append(entry.key)
    return [(host, key) for host, key in known if key not in revoked]
