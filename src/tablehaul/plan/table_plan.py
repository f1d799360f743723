"""The plan: all that is needed to read any range of a table's files."""

from typing import Any

import pyarrow as pa
from pydantic import Field

from tablehaul.errors import TablehaulError
from tablehaul.formats.delimited.dialect import Dialect
from tablehaul.formats.encoding import Text
from tablehaul.infer.decision import ARROW_TYPES, MAX_ROW_BYTES, Column, decide, row_bytes
from tablehaul.infer.type_counts import Evidence
from tablehaul.options import Reading
from tablehaul.records.base import Record
from tablehaul.report import Counts, Status, TableReport
from tablehaul.runtime.disk import Stamped

# Raise this when the same file and options would give another table. Nothing that was loaded or
# planned under an earlier version then counts as unchanged.
READER_VERSION = 3
ROW_NUMBER = "source_row"


class Part(Record):
    """One file of a table."""

    name: str
    sha256: str
    text: Text
    dialect: Dialect
    start: int
    """The offset of the first record after the header."""
    end: int
    """The offset of any footnotes."""
    first_line: int
    header: list[str] | None
    """Its first row, which a file may repeat."""
    header_rows: int
    lines_above: int
    lines_aside: int
    """Those, the rows of units, and the footnotes."""
    width: int
    fields: list[int | None] | None = None
    """Where it has each of the plan's columns, unless it has just those, in their order."""
    is_converted: bool = False
    is_exact: bool = False
    """Its format tells records from decoration, so no row is skipped."""

    @property
    def size(self) -> int:
        return self.end - self.start


class Origin(Record):
    """What became of the source's records, if the plan is that of a transform's result."""

    parts: list[Part]
    rejects: Stamped
    """A line of JSON for each."""
    rejected: int
    dropped: int
    added: int
    skipped: int


class Plan(Record):
    name: str
    key: str
    """Equal for the same data, side files, options and reader version."""
    reading: Reading
    parts: list[Part]
    nulls: list[str]
    """Values that are NULL in every column."""
    columns: list[Column]
    """One for each field of a record."""
    extras: list[Column]
    """The columns that were asked for besides: the file's name, and the row's number."""
    picked: list[int] = Field(default_factory=list)
    """The positions of the columns that the table has, unless it has all."""
    required: list[int] = Field(default_factory=list)
    """The positions of the columns in which a NULL drops the row."""
    origin: Origin | None = None
    usual: list[str] = Field(default_factory=list)
    """The date order and decimal mark of the table's earlier files, which settle any doubt."""
    examined: int = 0
    """How many bytes of records the column types rest on."""
    chunk_bytes: int = 1 << 20
    """A size of chunk that suits this file."""
    findings: list[str]
    warnings: list[str]

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    @property
    def table_columns(self) -> list[Column]:
        columns = [self.columns[position] for position in self.picked] or self.columns
        return [column for column in columns if not column.absent] + self.extras

    @property
    def files(self) -> list[Stamped]:
        files = [part.text.file for part in (*self.parts, *self.sources)]
        return [*files, self.origin.rejects] if self.origin else files

    @property
    def sources(self) -> list[Part]:
        return self.origin.parts if self.origin else self.parts

    @property
    def conventions(self) -> tuple[str | None, str | None]:
        """The date order and the decimal mark, where the columns show just one."""
        spellings = {column.spelling for column in self.table_columns}
        orders = {spelling[:3] for spelling in spellings} & {"dmy", "mdy"}
        marks = spellings & {"point", "comma"}
        return orders.pop() if len(orders) == 1 else None, marks.pop() if len(marks) == 1 else None

    def recorded(self) -> dict[str, Any]:
        """For the ledger: without paths into the cache."""
        parts = {"__all__": {"header": True, "text": {"file", "example"}}}
        omitted: Any = {"parts": parts, "origin": {"rejects": True, "parts": parts}}
        return self.model_dump(mode="json", exclude=omitted)

    def as_recorded(self, record: dict[str, Any]) -> "Plan":
        """The same files, with the columns and the chunks that an earlier load had for them."""
        columns = {
            key: [Column(**column) for column in record[key]] for key in ("columns", "extras")
        }
        others = {key: record[key] for key in ("picked", "examined", "chunk_bytes")}
        return self.replace(**columns, **others)

    @property
    def arrow_schema(self) -> pa.Schema:
        return pa.schema((column.name, ARROW_TYPES[column.type]) for column in self.table_columns)

    def revised(self, evidence: list[Evidence]) -> "Plan":
        delimiters = {part.dialect.delimiter for part in self.parts}
        # A semicolon leaves 1.234 in doubt, and one such file does so for all.
        delimiter = ";" if ";" in delimiters else min(delimiters)
        return self.replace(
            columns=decide(self.columns, evidence, self.reading, delimiter, self.usual)
        )

    def check_width(self) -> None:
        if (size := row_bytes(self.table_columns)) > MAX_ROW_BYTES:
            raise TablehaulError(
                f"{self.name}: a row takes {size:,} bytes, and PostgreSQL has room for"
                f" {MAX_ROW_BYTES:,}.",
                "Split the file's columns over two tables.",
            )

    def report(
        self, table: str, status: Status, load_id: int | None, counts: Counts
    ) -> TableReport:
        return TableReport(
            source=self.name,
            table=table,
            status=status,
            load_id=load_id,
            files=len(self.sources),
            findings=self.findings,
            columns=[column.report() for column in self.table_columns],
            table_rows=counts.rows,
            **dict(counts),
        )

    def converts_like(self, other: "Plan") -> bool:
        return [c.conversion for c in self.columns] == [c.conversion for c in other.columns]
