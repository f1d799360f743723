"""The contract between the formats and the rest of the reader.

A format opens a file, with the reading options, and yields its tables. A table yields ranges of
its records, and a range reads as an Arrow batch plus its rejects.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol, Self, TypeVar

import pyarrow as pa
from pydantic import Field

from tablehaul.columnar.arrays import Array
from tablehaul.errors import NoTable
from tablehaul.layout.table_layout import TableLayout
from tablehaul.messages import Message, MessageLike, counted, listed
from tablehaul.options import Reading
from tablehaul.records.base import Record
from tablehaul.records.files import DataFile, StampedFile
from tablehaul.report import SetAside

_HEAD_BYTES = 1 << 16


class Reject(NamedTuple):
    """A malformed record, as the ledger keeps it."""

    file: str
    line: int
    raw: str
    reason: str
    ordinal: int = 0
    """Number of earlier rejects on the same line."""
    is_short: bool = False
    """Whether its only fault is too few fields."""


def table_label(name: str, number: int, count: int) -> str:
    """Return the name of one table of a file or sheet. `number` counts from 1."""
    return name if count == 1 else f"{name}/#{number}"


def split_label(label: str) -> tuple[str, int | None]:
    """Return the name and the number that `table_label` joined, or the label and None."""
    name, _, number = label.rpartition("/#")
    return (name, int(number)) if name and number.isdecimal() else (label, None)


def wrong_width(fields: int, width: int) -> str:
    """Return the reason for rejecting a record with the wrong number of fields."""
    return f"{counted(fields, 'field')} instead of {width:,}"


@dataclass(frozen=True)
class Range(ABC):
    """A run of a table's records that can be read on its own, in any process.

    A table's ranges cover its `size` bytes, without gaps.
    """

    start: int
    end: int

    @property
    @abstractmethod
    def place(self) -> str:
        """Start position for messages, such as `line 17`."""

    def portable(self) -> Self:
        """Return the range without anything that is too large to send to another process."""
        return self


@dataclass
class Remarks:
    """What a format noticed in one range, besides its records and rejects."""

    skipped: int = 0
    """Number of blank lines and repeated headers."""
    last_row: list[str] = field(default_factory=list)
    """The last record, in formats where a total or a note can pass for one."""
    doubtful_quote: tuple[int, int] | None = None
    """Line number and line count of a record whose quoted value seems to hold other records."""


@dataclass
class SourceBatch:
    """The records of one range, before their types are decided."""

    rows: pa.RecordBatch
    """The well-formed records, with a column for each of the table's names."""
    rejects: list[Reject]
    remarks: Remarks
    is_text: bool = False
    """Whether all columns are text to be inferred, in which an empty value is NULL.

    Otherwise a column is either typed, and never guessed at, or of type `CELLS`, in which only the
    strings are inferred.
    """
    quoted: Array | None = None
    """Mask, by column and row, of the empty values and words for NULL that were quoted."""
    is_trimmed: Callable[[int], bool] | None = None
    """Whether blanks were taken from around any value of the column at this position."""
    indexes: Array | None = None
    """Each row's index in the range, if some have been taken out since."""
    locate: Callable[[Array], list[tuple[int, str]]] | None = None
    """The line and the text of the rows at these ascending indexes, if the format knows them."""


class Key(Record):
    """A key that a format declares. Unless it has a parent, its columns are unique."""

    columns: list[str]
    is_primary: bool = False
    parent: str = ""
    """The name of the table that a foreign key points to."""
    parent_columns: list[str] = Field(default_factory=list)


class SourceTable(Record, ABC):
    """One table of a file, with all that is needed to read any range of it."""

    name: str
    """The file's path inside the download, with the sheet's name if it has several."""
    sha256: str
    """Its file's checksum or, if that has several tables, a digest of it and the table's place."""
    content_key: str | None = None
    """Digest of its values, which stays the same while only the rest of its file changes."""
    side_files: list[StampedFile] = Field(default_factory=list)
    names: list[str]
    """Column names as the source spells them. A name is empty where it has none."""
    descriptions: dict[int, str] = Field(default_factory=dict)
    """The comment for the column at a position, where the source says more than its name."""
    label_bytes: dict[int, int] = Field(default_factory=dict)
    """The longest value of each column that only spells out the codes of the one before it."""
    continued: list[int] = Field(default_factory=list)
    """Positions of the columns in which an empty cell stands for the value above it."""
    partition: dict[str, str] = Field(default_factory=dict)
    """Further columns, with their values, from the names of the file's folders."""
    records_path: str | None = None
    """Path of the records in a document, as --records would name it."""
    declared_types: list[str | None] = Field(default_factory=list)
    """Types that the format declares, which matter for columns without values."""
    declared_keys: list[Key] = Field(default_factory=list)
    null_markers: list[str] = Field(default_factory=list)
    """Values that the format's rules make NULL in every column."""
    layout: TableLayout | None = None
    """Set if the table had to be found in a grid of cells."""
    lines_above: int = 0
    """Number of lines above the header."""
    lines_aside: int = 0
    """Number of lines that no range holds: titles, rows of units and footnotes."""
    title: str = ""
    set_aside: list[SetAside] = Field(default_factory=list)
    """Titles, notes and other lines that are not records."""
    findings: list[str]
    warnings: list[MessageLike]

    @property
    def all_names(self) -> tuple[str, ...]:
        """Names of its own columns, then of its partition's."""
        return *self.names, *self.partition

    @property
    def added_columns(self) -> int:
        """Number of its first columns that tablehaul has made, and not the source."""
        return 0

    @property
    def is_list(self) -> bool:
        """Whether its rows are the items of other records' lists, and so may well be none."""
        return False

    @property
    def is_report(self) -> bool:
        return bool(self.layout and not self.layout.is_plain)

    @property
    def delimiter(self) -> str:
        """The separator, which hints at the decimal mark. A comma in formats without one."""
        return ","

    @property
    @abstractmethod
    def size(self) -> int:
        """Number of bytes that the ranges cover."""

    @property
    @abstractmethod
    def files(self) -> list[StampedFile]:
        """Files needed to read the table."""

    @property
    @abstractmethod
    def least_record_bytes(self) -> float:
        """The smallest part of `size` that a well-formed record can take."""

    @abstractmethod
    def ranges(self, size: int) -> Iterator[Range]:
        """Yield ranges of about `size` bytes. The same size always gives the same ranges."""

    @abstractmethod
    def read(self, records: Range, reading: Reading) -> SourceBatch:
        """Read one of the table's ranges."""

    @abstractmethod
    def count_rows(self, records: Range, reading: Reading) -> int:
        """Return how many rows `read` would give, at less cost."""


class NoRecords(NoTable):
    """A document whose records were not found, which --records may name."""

    def __init__(self, what: str) -> None:
        super().__init__(what, advice=Message.of("Name the records to load with {--records:PATH}."))


class RecordsInDoubt(NoRecords):
    """A document with several lists, any of which may be its records."""

    def __init__(self, format_name: str, paths: list[str]) -> None:
        super().__init__(f"{format_name} with several lists of records, {listed(paths)}")


def no_records_at(format_name: str, path: str, others: list[str]) -> NoRecords:
    """Return the error for a document that has no records where --records says."""
    found = f" (it has some at {listed(others)})" if others else ""
    return NoRecords(f"{format_name} without records at {listed([path])}{found}")


def parents_left_out(outer: str, inner: str, fields: list[str]) -> Message:
    """Return the warning for records at the path `inner` within each of those at `outer`."""
    records = Message.of("{--records:{outer}} and ", outer=outer)
    return Message.of(
        "the records lie within others, whose own fields are left out: {example}. To load both,"
        " pass {records}{--unnest:{inner}}{instead}.",
        example=listed(fields),
        records=records if outer else "",
        inner=inner.replace("/", "."),
        instead="" if outer else Message.of(" in place of {--records}"),
    )


class SkippedTable(Record):
    """A part of a file, such as a sheet, that is not loaded."""

    name: str
    what: MessageLike = ""
    """What it is instead of a table. Empty if it was merely not selected."""
    advice: MessageLike = ""


class FileHead:
    """The first bytes of a file, by which its format is recognised."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            self.data = file.read(_HEAD_BYTES)

    @cached_property
    def text(self) -> str:
        return self.data.decode(json.detect_encoding(self.data), errors="replace")


class Selects(Protocol):
    """What a format needs of --select."""

    @property
    def patterns(self) -> list[str]: ...

    def matches(self, name: str) -> bool: ...

    def may_match_within(self, name: str) -> bool: ...

    def names_exactly(self, name: str) -> bool: ...


Table = TypeVar("Table", bound=SourceTable)


def numbered(tables: list[Table], selection: Selects) -> Iterator[Table | SkippedTable]:
    """Yield the tables of one file or sheet. If there are several, number and select them."""
    for number, table in enumerate(tables, 1):
        name = table_label(table.name, number, len(tables))
        is_wanted = len(tables) == 1 or selection.matches(name)
        yield table.replace(name=name) if is_wanted else SkippedTable(name=name)


@dataclass(frozen=True)
class OpenRequest:
    """A request for the tables of one file."""

    data: DataFile
    reading: Reading
    selection: Selects
    """Which tables are wanted, if the file has several."""
    template: SourceTable | None = None
    """Another table with the same destination. A file that begins like it takes its layout."""


class Format(ABC):
    """Reader of one kind of file. `registry` lists them all."""

    repeats_files = False
    """Whether its tables are often shipped beside files with the same names and rows."""

    @abstractmethod
    def recognizes(self, head: FileHead) -> bool:
        """Return whether the file is of this format, whatever it is called."""

    def why_no_table(self, name: str, path: Path) -> NoTable | None:
        """Return what the file is, if a quick look at its start shows that it holds no table.

        This is asked only about members of an archive or a folder whose names tell nothing.
        """
        return None

    @abstractmethod
    def open(self, request: OpenRequest) -> Iterator[SourceTable | SkippedTable]:
        """Yield the file's tables, or raise `NoTable`."""
