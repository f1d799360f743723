"""A site's list of files."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tablehaul.errors import TablehaulError

TABLE_KEY = "__table__"
"""The files in a folder `__table__=NAME` are one table of that name. It gives them no column."""


@dataclass(frozen=True)
class ListedFile:
    """A file that a site offers."""

    name: str
    url: str
    is_data: bool = True
    """If false, the file is fetched only if --select names it exactly."""
    subjects: tuple[str, ...] = ()
    """Files that share one of these hold the same data."""
    rank: int = 0
    """Of the files with the same data, that of the lowest rank keeps most."""
    release: str | None = None
    """For a file in a repository, which has no pages: its checksum, which saves a request."""
    refusal: TablehaulError | None = None
    """Why the file cannot be loaded, should it be wanted."""
    check: Callable[[Path], None] | None = None
    """Fails if what was downloaded is not the data."""


@dataclass(frozen=True)
class Listing:
    """The files of a dataset."""

    name: str
    files: list[ListedFile]
    is_one_file: bool = False
    """Whether the address stands for one file, rather than a dataset that may have one so far."""
