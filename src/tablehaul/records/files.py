"""The record of a fetched source."""

from collections.abc import Callable
from typing import Self

from pydantic import Field

from tablehaul.records.base import Record, key_of
from tablehaul.runtime.disk import Stamped

# Given the paths in a folder or bucket, those that are worth fetching.
Choose = Callable[[list[str]], list[str]]


class Fetched(Record):
    name: str
    file: Stamped
    sha256: str


class Download(Record):
    address: str
    """Safe to show: it has no login and no query."""
    identity: str
    name: str
    folder_name: str
    """The folder that the source was in, which may be all that names the dataset."""
    files: list[Fetched]
    """The source and its side files, or the members of a folder."""
    is_folder: bool = False
    passed_over: list[str] = Field(default_factory=list)
    """Members of a folder that were not fetched."""
    picks: str = ""
    """The file that the address itself picks from a dataset."""
    select: list[str] = Field(default_factory=list)
    """The same as patterns, if the whole dataset had to be fetched for it."""

    @classmethod
    def of(cls, address: str, identity: str, folder_name: str, files: list[Fetched]) -> Self:
        name = files[0].name
        return cls(
            address=address, identity=identity, name=name, folder_name=folder_name, files=files
        )

    @property
    def sha256(self) -> str:
        """The source's own, or for a folder a digest of its members' names and checksums."""
        if self.is_folder:
            return key_of([(member.name, member.sha256) for member in self.files])
        return self.files[0].sha256
