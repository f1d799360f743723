"""Stream the members of a 7z archive."""

import struct
from contextlib import suppress
from lzma import LZMAError
from pathlib import Path

from py7zr import SevenZipFile
from py7zr.exceptions import ArchiveError, PasswordRequired, UnsupportedCompressionMethodError
from py7zr.io import Py7zIO, WriterFactory

from tablehaul.unpack.receiver import Output, Receiver, Unreadable, WrongPassword, password

# py7zr trusts a header that has no checksum, and then fails wherever that leads it.
_DAMAGE = (
    *(ArchiveError, struct.error, ArithmeticError, AssertionError, AttributeError),
    *(LookupError, TypeError),
)


def extract_7z(path: Path, receiver: Receiver) -> None:
    try:
        with suppress(PasswordRequired):
            return _extract(path, receiver, None)
        try:
            return _extract(path, receiver, password())
        except UnsupportedCompressionMethodError:
            raise
        except (*_DAMAGE, EOFError, LZMAError, ValueError):
            raise WrongPassword from None
    except UnsupportedCompressionMethodError as error:
        raise Unreadable("a 7z with an unsupported compression method") from error
    except _DAMAGE as error:
        raise ValueError(type(error).__name__) from error


def _extract(path: Path, receiver: Receiver, secret: str | None) -> None:
    # Given an open file, py7zr works in this thread, so errors and limits reach the caller.
    with path.open("rb") as file, SevenZipFile(file, password=secret) as archive:
        if archive.needs_password() and not secret:
            raise PasswordRequired
        wanted = [
            entry.filename
            for entry in archive.list()
            if not entry.is_directory
            and receiver.wants(entry.filename, entry.uncompressed, regular=entry.is_file)
        ]
        archive.extract(targets=wanted, factory=_Factory(receiver))


class _Factory(WriterFactory):
    def __init__(self, receiver: Receiver) -> None:
        self._receiver = receiver

    def create(self, filename: str) -> Py7zIO:
        return _Writer(self._receiver.create(filename))


class _Writer(Py7zIO):
    """py7zr's interface is that of a whole file, though extraction only writes and rewinds."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self._size = 0

    def write(self, s: bytes | bytearray) -> int:
        self._size += len(s)
        return self._output.write(bytes(s))

    def read(self, size: int | None = None) -> bytes:
        return b""

    def seek(self, offset: int, whence: int = 0) -> int:
        return 0

    def flush(self) -> None:
        pass

    def size(self) -> int:
        return self._size

    def close(self) -> None:
        self._output.close()
