"""Records of files, as fetched and as unpacked."""

import stat
from collections.abc import Callable
from pathlib import Path
from typing import Self

from pydantic import Field, field_serializer, field_validator

from tablehaul.errors import TablehaulError
from tablehaul.messages import MessageLike
from tablehaul.records.base import Record, key_of
from tablehaul.records.companions import is_companion
from tablehaul.records.paths import native_path, portable_path
from tablehaul.records.periods import Period

# Picks the paths worth fetching, given a folder's path or URL and the paths in it.
Choose = Callable[[str, list[str]], list[str]]
# Precedes each page in a file that joins the pages of a JSON answer.
JSON_PAGE_MARK = b"\f"


class StampedFile(Record):
    """A path with the size and modification time that it had when it was stamped."""

    path: Path
    size: int
    modified_ns: int

    @field_serializer("path", when_used="json")
    def _write_path(self, path: Path) -> str:
        return portable_path(str(path))

    @field_validator("path", mode="before")
    @classmethod
    def _read_path(cls, path: object) -> object:
        return native_path(path) if isinstance(path, str) else path

    @classmethod
    def of(cls, path: Path) -> Self:
        status = path.stat()
        return cls(path=path, size=status.st_size, modified_ns=status.st_mtime_ns)

    def is_intact(self) -> bool:
        """Return whether the file is still there, and unchanged."""
        try:
            status = self.path.stat()
        except OSError:
            return False
        is_same = (status.st_size, status.st_mtime_ns) == (self.size, self.modified_ns)
        return is_same and stat.S_ISREG(status.st_mode)

    def check_unchanged(self, name: str) -> None:
        """Fail if the file is no longer intact. `name` is what users call it."""
        if not self.is_intact():
            raise changed_while_read(name)


def changed_while_read(name: str) -> TablehaulError:
    return TablehaulError(
        f"{name} changed while it was being read.", "Run again once it is completely written."
    )


def joint_sha256(own: str, companions: list[str]) -> str:
    """Return a file's checksum or, if it has companions, a digest of theirs too."""
    return key_of(own, companions) if companions else own


class Fetched(Record):
    """A local file with its checksum."""

    name: str
    file: StampedFile
    sha256: str
    changed_ns: int | None = None
    """For a user's own file, its ctime when hashed. Unlike the mtime, no program can set it."""
    is_named: bool = False
    """Whether a list of sources names this very file."""


class Download(Record):
    """A source whose files are all local."""

    address: str
    """Safe to show: it has no login and no query."""
    identity: str
    """Digest that is equal for runs on the same source."""
    name: str
    folder_name: str
    """Name of the source's parent folder, which may be all that names the dataset."""
    files: list[Fetched]
    """The source and its side files or companions, or the members of a folder."""
    is_folder: bool = False
    passed_over: list[str] = Field(default_factory=list)
    """Members of a folder that were not fetched."""
    links: list[str] = Field(default_factory=list)
    """Links to other folders, which were not entered."""
    warnings: list[MessageLike] = Field(default_factory=list)
    picks: str = ""
    """The file within a dataset that the address itself names."""
    select: list[str] = Field(default_factory=list)
    """Patterns that select `picks`, if the whole dataset had to be fetched for it."""
    period: Period | None = None
    """The period that it is of. The address and the identity are then the dated address's."""

    @classmethod
    def of(cls, address: str, identity: str, folder_name: str, files: list[Fetched]) -> Self:
        """Return the download of one file, which comes first, and its side files."""
        name = files[0].name
        return cls(
            address=address, identity=identity, name=name, folder_name=folder_name, files=files
        )

    @property
    def paths(self) -> set[Path]:
        """The files' paths, with links resolved."""
        return {member.file.path.resolve() for member in self.files}

    @property
    def sha256(self) -> str:
        """The file's `joint_sha256` or, for a folder, a digest of its names and checksums."""
        if self.is_folder:
            return key_of([(member.name, member.sha256) for member in self.files])
        first, *others = self.files
        return joint_sha256(first.sha256, [one.sha256 for one in others if is_companion(one.name)])


class DataFile(Record):
    """A file of the source that may hold tables."""

    name: str
    """Path inside the download."""
    file: StampedFile
    sha256: str
    """It covers the companions too."""
    companions: dict[str, StampedFile] = Field(default_factory=dict)
    """Its other parts by suffix, such as a shapefile's `dbf`."""
    side_files: list[StampedFile] = Field(default_factory=list)
    """Files that may name its columns."""
    is_asked_for: bool = False
    """Whether the user named this very file, which makes it an error if it holds no table."""

    @property
    def parts(self) -> list[StampedFile]:
        return [self.file, *self.companions.values()]


def side_texts(side_files: list[StampedFile]) -> list[str]:
    # These files are ASCII but for their comments, which are not used.
    return [side.path.read_text("utf-8-sig", errors="replace") for side in side_files]


class Contents(Record):
    """The data files found in a download."""

    files: list[DataFile]
    other_files: int
    """Number of files that are not data, or were not selected."""
    warnings: list[MessageLike]

    @property
    def needed_files(self) -> list[StampedFile]:
        """Files that must be intact for a cached copy of this record to be used."""
        return [file for data in self.files for file in (*data.parts, *data.side_files)]
