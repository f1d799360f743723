"""The plan: all that is needed to read any chunk of one table's sources."""

import pyarrow as pa
from pydantic import Field

from tablehaul.columnar.column_types import ARROW_TYPES
from tablehaul.errors import TablehaulError
from tablehaul.formats.delimited.table import DelimitedTable
from tablehaul.formats.registry import AnyTable
from tablehaul.infer.column import Column
from tablehaul.infer.decision import MAX_ROW_BYTES, decide_types, row_bytes
from tablehaul.infer.flags import mark_evidence
from tablehaul.infer.type_counts import TypeCounts
from tablehaul.layout.model import Label
from tablehaul.messages import Message, MessageLike, counted
from tablehaul.options import Reading
from tablehaul.plan.fill_down import FillDown
from tablehaul.plan.flag_names import with_flag_columns
from tablehaul.plan.steps import Split, Unpivot
from tablehaul.records.base import Record, key_of
from tablehaul.records.files import StampedFile
from tablehaul.report import Counts, SetAside, Status, TableReport

# Raise this when the same file and options would give another table. Nothing that was loaded or
# planned under an earlier version then counts as unchanged.
READER_VERSION = 7


class Part(Record):
    """One of the source's tables that go into one PostgreSQL table."""

    table: AnyTable
    fields: list[int | None] | None = None
    """Where it has each of the plan's columns, or None if it has just those, in order."""
    fill_down: FillDown | None = None
    splits: list[Split] = Field(default_factory=list)
    unpivot: Unpivot | None = None
    """The last of the steps, which apply in this order. `fields` are positions after them."""

    @property
    def rows_a_record(self) -> int:
        return len(self.unpivot.positions) if self.unpivot else 1


class Origin(Record):
    """What became of the source's records, for the plan of a transform's result."""

    parts: list[Part]
    columns: list[Column]
    """The source's columns, as the function got them."""
    reading: Reading
    function: str
    """A digest of the function's name and code."""
    rejects: StampedFile
    """A line of JSON for each reject."""
    rejected: int
    dropped: int
    added: int
    skipped: int


class Plan(Record):
    """The records that make up a table, and its columns' names and types.

    Its types are provisional until every value has been checked against them.
    """

    name: str
    key: str
    """A digest of the data, side files, options and reader version."""
    reading: Reading
    parts: list[Part]
    columns: list[Column]
    """One for each field of a record."""
    extras: list[Column]
    """The columns of --file-column and --row-number, and then the constants."""
    constants: dict[str, str] = Field(default_factory=dict)
    """The dates and times, in ISO form, of the extras that are the same in every row."""
    reshaping: dict[str, list[str]] = Field(default_factory=dict)
    """The options that gave its parts their steps."""
    rejects_bad_rows: bool = False
    bad_rows: dict[str, list[int]] = Field(default_factory=dict)
    """The well-formed rows that are rejected, as ascending numbers for each reason."""
    picked: list[int] = Field(default_factory=list)
    """The positions of --columns, or none for all."""
    required: list[int] = Field(default_factory=list)
    """The positions where a NULL drops the row."""
    origin: Origin | None = None
    copies: dict[str, str] = Field(default_factory=dict)
    """The copies that an append passes over, each with its original if that is known."""
    known_files: list[str] = Field(default_factory=list)
    """With --file-column, the source's other files, which the table has."""
    numbers_parts: bool = False
    """Whether each staged row has the index of its part, in a last column."""
    numbers_rows: bool = False
    """Whether each staged row has its number, in a column before that."""
    examined: int = 0
    """Bytes of records that the column types rest on."""
    chunk_bytes: int = 1 << 20
    findings: list[str]
    warnings: list[MessageLike]

    @property
    def size(self) -> int:
        """Bytes of records, over all parts."""
        return sum(part.table.size for part in self.parts)

    @property
    def loaded_columns(self) -> list[Column]:
        """The source's columns that the table gets, in its order."""
        columns = [self.columns[position] for position in self.picked] or self.columns
        return [column for column in columns if not column.type.is_absent]

    @property
    def table_columns(self) -> list[Column]:
        """All the table's columns, in its order."""
        pairs = ((column, column.flags) for column in self.loaded_columns)
        return [column for pair in pairs for column in pair if column] + self.extras

    @property
    def source_parts(self) -> list[Part]:
        """The source's own parts, before any transform."""
        return self.origin.parts if self.origin else self.parts

    @property
    def source_tables(self) -> list[AnyTable]:
        return [part.table for part in self.source_parts]

    @property
    def title(self) -> str:
        """The title above the table, if all its files have the same."""
        titles = {table.title for table in self.source_tables}
        return titles.pop() if len(titles) == 1 else ""

    @property
    def set_aside(self) -> list[SetAside]:
        """The distinct titles, notes and the like of all its files."""
        return list(dict.fromkeys(line for table in self.source_tables for line in table.set_aside))

    @property
    def files(self) -> list[StampedFile]:
        """The files that must be intact for a cached plan to be used."""
        tables = [*(part.table for part in self.parts), *self.source_tables]
        files = [file for table in tables for file in table.files]
        return [*files, self.origin.rejects] if self.origin else files

    @property
    def style(self) -> str:
        """The separators of its files, by which it shows that another program has saved them."""
        return _style(self.parts)

    @property
    def source_style(self) -> str:
        """The `style` of the source's own files, before any transform."""
        return _style(self.source_parts)

    @property
    def in_code_pages(self) -> list[DelimitedTable]:
        """The source's tables whose text is in a code page."""
        return [t for t in self.source_tables if isinstance(t, DelimitedTable) and t.text.code_page]

    @property
    def unnamed_widths(self) -> dict[str, tuple[int, ...]]:
        """The `unnamed_widths` of the source's tables that have any, by name."""
        tables = (t for t in self.source_tables if isinstance(t, DelimitedTable))
        return {table.name: table.unnamed_widths for table in tables if table.unnamed_widths}

    @property
    def arrow_schema(self) -> pa.Schema:
        return pa.schema((c.name, ARROW_TYPES[c.type.name]) for c in self.table_columns)

    @property
    def resume_key(self) -> str:
        """A digest of all that decides the rows, so that an equal plan may resume them."""
        numbered = self.numbers_parts, self.numbers_rows, self.rejects_bad_rows
        return key_of(self.key, self.size, self.reading, self.columns, numbered, self.bad_rows)

    @property
    def conversions(self) -> list[tuple[object, ...]]:
        """Equal for two plans that read the same parts as the same rows."""
        return [*(column.type.conversion for column in self.columns), *self.bad_rows.items()]

    @property
    def most_passes(self) -> int:
        """How often the records may have to be read, however many guesses are wrong."""
        return 3 if self.rejects_bad_rows else 2

    def with_bad_rows(self, found: dict[int, str]) -> "Plan":
        """Return the plan that also rejects the rows of these numbers, for these reasons."""
        bad_rows = {reason: [*numbers] for reason, numbers in self.bad_rows.items()}
        for number, reason in found.items():
            bad_rows.setdefault(reason, []).append(number)
        return self.replace(bad_rows={r: sorted(bad_rows[r]) for r in sorted(bad_rows)})

    def revise(self, counts: list[TypeCounts]) -> "Plan":
        """Return the plan with the types that hold all the values that were counted."""
        delimiters = {part.table.delimiter for part in self.parts}
        # A semicolon leaves 1.234 in doubt, and one such file does so for all.
        delimiter = ";" if ";" in delimiters else min(delimiters)
        is_report = any(table.is_report for table in self.source_tables)
        notes = [line.text for line in self.set_aside if line.label in (Label.NOTE, Label.TITLE)]
        evidence = mark_evidence(counts, notes, is_report)
        columns = decide_types(self.columns, counts, self.reading, delimiter, evidence)
        return self.replace(columns=with_flag_columns(columns, self.extras))

    def check_width(self) -> None:
        """Fail if a row cannot fit in one of PostgreSQL's pages."""
        if (size := row_bytes(self.table_columns)) > MAX_ROW_BYTES:
            raise TablehaulError(
                f"{self.name}: a row takes {size:,} bytes, and PostgreSQL has room for"
                f" {MAX_ROW_BYTES:,}.",
                Message.of("Pick some of its columns with {--columns}."),
            )

    def _absent_findings(self) -> list[str]:
        absent = sum(column.type.is_absent for column in self.columns)
        return [f"{counted(absent, 'column')} left out (no name, no values)"] if absent else []

    def report(
        self, table: str, status: Status, load_id: int | None, counts: Counts
    ) -> TableReport:
        """Return what users are told about the table."""
        layouts = [table.layout for table in self.source_tables if table.layout]
        return TableReport(
            source=self.name,
            table=table,
            status=status,
            load_id=load_id,
            files=len(self.source_tables),
            is_unpivoted=any(part.unpivot for part in self.source_parts),
            copies=self.copies,
            title=self.title,
            set_aside=self.set_aside,
            notices=list(dict.fromkeys(text for one in layouts for text in one.notices)),
            findings=self.findings + self._absent_findings(),
            columns=[column.report() for column in self.table_columns],
            table_rows=counts.rows,
            **dict(counts),
        )


def _style(parts: list[Part]) -> str:
    tables = (part.table for part in parts)
    return "".join(sorted({t.delimiter for t in tables if isinstance(t, DelimitedTable)}))
