"""The plan: all that is needed to read any range of a file."""

import pyarrow as pa

from tablehaul.errors import TablehaulError
from tablehaul.options import Reading
from tablehaul.read.columns import ARROW_TYPES, MAX_ROW_BYTES, Column, decide, row_bytes
from tablehaul.read.dialect import Dialect
from tablehaul.read.evidence import Evidence
from tablehaul.read.text import Text
from tablehaul.records import Record

# Raise this when the same file and options would give another table. Nothing that was loaded or
# planned under an earlier version then counts as unchanged.
READER_VERSION = 1
ROW_NUMBER = Column(name="source_row", source_name="", position=-1, type="bigint")


class Plan(Record):
    name: str
    key: str
    """Equal for the same data, side files, options and reader version."""
    reading: Reading
    text: Text
    dialect: Dialect
    start: int
    """The offset of the first record after the header."""
    first_line: int
    header: list[str] | None
    lines_above: int
    nulls: list[str]
    """Values that are NULL in every column."""
    columns: list[Column]
    """One for each field of a record."""
    examined: int = 0
    """The offset up to which the column types rest on evidence."""
    chunk_bytes: int = 1 << 20
    """A size of chunk that suits this file."""
    findings: list[str]
    warnings: list[str]

    @property
    def table_columns(self) -> list[Column]:
        columns = [column for column in self.columns if not column.absent]
        return [*columns, ROW_NUMBER] if self.reading.row_number else columns

    @property
    def arrow_schema(self) -> pa.Schema:
        return pa.schema((column.name, ARROW_TYPES[column.type]) for column in self.table_columns)

    def revised(self, evidence: list[Evidence]) -> "Plan":
        columns = decide(self.columns, evidence, self.reading, self.dialect.delimiter)
        return self.but(columns=columns)

    def check_width(self) -> None:
        if (size := row_bytes(self.table_columns)) > MAX_ROW_BYTES:
            raise TablehaulError(
                f"{self.name}: a row takes {size:,} bytes, and PostgreSQL has room for"
                f" {MAX_ROW_BYTES:,}.",
                "Split the file's columns over two tables.",
            )

    def converts_like(self, other: "Plan") -> bool:
        return [c.conversion for c in self.columns] == [c.conversion for c in other.columns]
