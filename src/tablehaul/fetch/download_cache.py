"""What the cache holds for one address: its latest content, and a download that was cut off."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tablehaul.fetch.checksums import checksum
from tablehaul.records.base import Record, key_of
from tablehaul.records.files import Fetched
from tablehaul.runtime import cache
from tablehaul.runtime.disk import Allowance, Stamped, read_record, write_record
from tablehaul.runtime.progress import Advance


class Version(Record):
    """What tells one content of an address from another, before it is downloaded."""

    tag: str = ""
    """An ETag. Without a tag or a date, nothing tells."""
    date: str = ""
    size: int | None = None

    def __bool__(self) -> bool:
        return bool(self.tag or self.date)


class Stored(Record):
    fetched: Fetched
    version: Version
    release: str = ""
    """The publisher's own number for this content."""


class Shelf:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._record = folder / "download.json"
        self.partial = folder / "partial"
        self._partial_record = folder / "partial.json"

    @property
    def stored(self) -> Stored | None:
        stored = read_record(self._record, Stored)
        fetched = stored and stored_content(stored.fetched.name, stored.fetched.sha256)
        return stored.replace(fetched=fetched) if stored and fetched else None

    @property
    def begun(self) -> tuple[Version, int]:
        """The version of which some bytes are here, and how many."""
        version = read_record(self._partial_record, Version)
        if version and self.partial.exists():
            return version, self.partial.stat().st_size
        return Version(), 0

    def begin(self, version: Version) -> None:
        """Start afresh. Only the bytes of a known version are kept if the download is cut off."""
        self._partial_record.unlink(missing_ok=True)
        self.partial.unlink(missing_ok=True)
        if version:
            write_record(self._partial_record, version)

    def receive(self, name: str, size: int | None, blocks: Iterable[bytes], tell: Advance) -> None:
        """Add `size` bytes, if that is known, to the partial file."""
        allowance = Allowance(self._folder, f"Downloading {name}")
        with self.partial.open("ab") as file:
            allowance.expect(size or 0)
            for block in blocks:
                allowance.spend(len(block))
                file.write(block)
                tell(len(block))
            file.flush()
            os.fsync(file.fileno())

    def finish(self, name: str, version: Version, release: str = "") -> Fetched:
        """Each content has an entry of its own, since another run may be reading the last one."""
        sha256 = checksum(self.partial)
        with cache.locked("downloads", key_of("content", sha256)) as folder:
            if not (fetched := stored_content(name, sha256)):
                file = Stamped.of(self.partial.replace(folder / "content"))
                write_record(folder / "stamp.json", file)
                fetched = Fetched(name=name, file=file, sha256=sha256)
        write_record(self._record, Stored(fetched=fetched, version=version, release=release))
        self.begin(Version())
        return fetched


@contextmanager
def shelf_of(identity: str | None) -> Iterator[Shelf]:
    """Without an identity, a shelf that nobody will come back to."""
    with cache.locked("downloads", identity or secrets.token_hex(16)) as folder:
        shelf = Shelf(folder)
        try:
            yield shelf
        finally:
            if not shelf.begun[1]:
                shelf.begin(Version())
            if not identity:
                cache.empty(folder)


def stored_content(name: str, sha256: str) -> Fetched | None:
    folder = cache.entry("downloads", key_of("content", sha256))
    file = read_record(folder / "stamp.json", Stamped)
    # A copy of TABLEHAUL_HOME has stamps that point into the original.
    if file and file.path.parent == folder and file.is_intact():
        return Fetched(name=name, file=file, sha256=sha256)
    return None
