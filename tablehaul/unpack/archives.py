"""Stream the members of an archive to a receiver.

No member's name is ever used as a path: the receiver chooses where bytes go.
"""

import bz2
import gzip
import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, Protocol, Self

from tablehaul.disk import BLOCK
from tablehaul.errors import TablehaulError
from tablehaul.unpack.formats import HEAD_BYTES, archive_format

_DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    "gz": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
}
_DAMAGE = (EOFError, ValueError, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error)


class Output(Protocol):
    def write(self, block: bytes, /) -> int: ...
    def close(self) -> None: ...


class Receiver(Protocol):
    def wants(self, name: str, size: int, *, regular: bool) -> bool: ...
    def create(self, name: str | None) -> Output:
        """Where a member goes. The content of a compressed file has no name of its own."""


class Unreadable(Exception):
    """A sound file that cannot be unpacked. The message says what it is."""


def extract(path: Path, kind: str, label: str, receiver: Receiver) -> None:
    try:
        if kind == "zip":
            _zip(path, receiver)
        elif kind == "7z":
            # Only a 7z pays for importing py7zr.
            from tablehaul.unpack.sevenzip import extract_7z

            extract_7z(path, receiver)
        else:
            _stream(path, kind, receiver)
    except (*_DAMAGE, OSError) as error:
        # gzip and bz2 report damage as an OSError without a number; a seek before the start of a
        # file, to where a damaged index points, is EINVAL.
        if isinstance(error, OSError) and error.errno not in (None, 22):
            raise
        raise TablehaulError(
            f"{label} is a corrupt or incomplete {kind} archive ({error}).",
            "Get a fresh copy from its publisher.",
        ) from error


def _copy(member: IO[bytes], output: Output) -> None:
    try:
        shutil.copyfileobj(member, output, BLOCK)
    finally:
        output.close()


def _zip(path: Path, receiver: Receiver) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            if {"[Content_Types].xml", "META-INF/manifest.xml"} & set(archive.namelist()):
                raise Unreadable("a workbook or office document")
            wanted = [
                entry
                for entry in archive.infolist()
                if not entry.is_dir()
                and receiver.wants(
                    entry.filename,
                    entry.file_size,
                    regular=not stat.S_ISLNK(entry.external_attr >> 16),
                )
            ]
            for entry in wanted:
                if entry.flag_bits & 1:
                    raise Unreadable("an archive with a password")
                with archive.open(entry) as member:
                    _copy(member, receiver.create(entry.filename))
    except NotImplementedError as error:
        raise Unreadable("a zip with an unsupported compression method") from error


class _StrictHeader(tarfile.TarInfo):
    """tarfile takes a damaged or missing header for the archive's end, and drops the rest."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(str(error)) from error


def _stream(path: Path, kind: str, receiver: Receiver) -> None:
    with path.open("rb") if kind == "tar" else _DECOMPRESSORS[kind](path) as stream:
        is_tar = archive_format(stream.read(HEAD_BYTES)) == "tar"
        stream.seek(0)
        if not is_tar:
            _copy(stream, receiver.create(None))
            return
        with tarfile.open(fileobj=stream, mode="r:", tarinfo=_StrictHeader) as archive:
            for entry in archive:
                if entry.isdir():
                    continue
                regular = entry.isfile()
                if receiver.wants(entry.name, entry.size, regular=regular):
                    member = archive.extractfile(entry)
                    assert member
                    _copy(member, receiver.create(entry.name))
        # The checksum of a compressed stream is at its very end.
        while stream.read(BLOCK):
            pass
