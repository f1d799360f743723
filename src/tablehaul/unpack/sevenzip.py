"""This module streams the members of a 7z archive."""

import struct
from contextlib import suppress
from lzma import LZMAError
from pathlib import Path

from py7zr import SevenZipFile
from py7zr.exceptions import ArchiveError, PasswordRequired, UnsupportedCompressionMethodError
from py7zr.io import Py7zIO, WriterFactory

from tablehaul.unpack.receiver import Output, Receiver, Unreadable, WrongPassword, archive_password

# py7zr trusts a header that has no checksum, so a damaged one can raise almost any exception.
_CORRUPTION_ERRORS = (
    *(ArchiveError, struct.error, ArithmeticError, AssertionError, AttributeError),
    *(LookupError, TypeError),
)


def extract_7z(path: Path, receiver: Receiver) -> None:
    """Stream the wanted members to the receiver, with the password if the archive needs one."""
    try:
        with suppress(PasswordRequired):
            return _extract(path, receiver, None)
        try:
            return _extract(path, receiver, archive_password())
        except UnsupportedCompressionMethodError:
            raise
        except (*_CORRUPTION_ERRORS, EOFError, LZMAError, ValueError):
            raise WrongPassword from None
    except UnsupportedCompressionMethodError as error:
        raise Unreadable("a 7z with an unsupported compression method") from error
    except _CORRUPTION_ERRORS as error:
        raise ValueError(type(error).__name__) from error


def _extract(path: Path, receiver: Receiver, secret: str | None) -> None:
    """Make one attempt to extract the archive, with the password `secret`."""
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
        archive.extract(targets=wanted, factory=_WriterFactory(receiver))


class _WriterFactory(WriterFactory):
    """A _WriterFactory gives py7zr a writer for each member, backed by the receiver's output."""

    def __init__(self, receiver: Receiver) -> None:
        self._receiver = receiver

    def create(self, filename: str) -> Py7zIO:
        """Return the writer for one member."""
        return _Writer(self._receiver.create(filename))


class _Writer(Py7zIO):
    """A _Writer adapts an Output to py7zr's interface for files.

    That interface is a whole file's, though extraction only writes and rewinds.
    """

    def __init__(self, output: Output) -> None:
        self._output = output
        self._size = 0

    def write(self, s: bytes | bytearray) -> int:
        """Pass a block on to the output."""
        self._size += len(s)
        return self._output.write(bytes(s))

    def read(self, size: int | None = None) -> bytes:
        """Return no bytes, since nothing is kept to read back."""
        return b""

    def seek(self, offset: int, whence: int = 0) -> int:
        """Ignore the request to rewind."""
        return 0

    def flush(self) -> None:
        """Do nothing, since nothing is buffered here."""

    def size(self) -> int:
        """Return the number of bytes written so far."""
        return self._size

    def close(self) -> None:
        """Close the output."""
        self._output.close()
