"""The reports that flows return and --json prints."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from tablehaul.errors import TablehaulError
from tablehaul.messages import MessageLike, Wording, counted, excerpt, percentage, render
from tablehaul.records.base import Record
from tablehaul.records.periods import ranges_text

Status = Literal["loaded", "unchanged", "inspected"]
SHOWN_REJECTS = 20
SHOWN_REJECT_CHARACTERS = 200
_SHOWN_FLAGS = 4


class Counts(Record):
    """What became of the records that were read.

    `records` equals `rows + rejected + dropped`, unless an unpivot or a transform added rows.
    """

    records: int
    rows: int
    rejected: int
    dropped: int
    skipped_lines: int


class ColumnReport(Record):
    """One column's names, type and values."""

    name: str
    source_name: str
    type: str
    spelling: str
    """How its numbers or dates are written, where there are several ways."""
    unit: str = ""
    """The currency or per cent sign of its numbers."""
    missing: dict[str, int]
    """How often each missing-value marker became NULL."""
    nulls: int
    flags: dict[str, int] | None = None
    """For a column of flags, the counts of the first 20 in sorted order."""
    range: tuple[str, str] | None
    """The least and the greatest value. Text has `lengths` instead."""
    lengths: tuple[int, int] | None

    @property
    def extent(self) -> str:
        """The range of the values, or of their lengths, for display."""
        if not self.lengths:
            return " to ".join(self.range or ())
        least, most = self.lengths
        longest = counted(most, "character")
        return f"{least:,} to {longest}" if least < most else longest


class SetAside(Record):
    """A line of the source that is no record, such as a title or a note."""

    label: str
    text: str

    @classmethod
    def of(cls, label: str, cells: list[str]) -> Self:
        """Return a line with its filled cells as one text."""
        return cls(label=label, text=" ".join(filter(None, map(str.strip, cells))))


class RejectReport(Record):
    """A malformed record, with the start of its text."""

    file: str
    line: int
    raw: str
    reason: str

    @classmethod
    def of(cls, file: str, line: int, raw: str, reason: str) -> Self:
        """Return the report of a reject, whose text is cut if it is long."""
        return cls(file=file, line=line, raw=excerpt(raw, SHOWN_REJECT_CHARACTERS), reason=reason)


class TooManyRejects(TablehaulError):
    """A source that is too malformed to load, with its first rejects."""

    rejects: list[RejectReport]


class CheckReport(Record):
    """The result of one check of a delivery."""

    name: str
    outcome: Literal["passed", "failed", "forced"]
    """Forced means failed, but published with --force."""
    count: int = 0
    """The number of rows or columns that are at fault or lacking."""
    detail: str = ""
    rows: list[str] = Field(default_factory=list)
    """A few of the rows at fault, as text for display."""
    failure: MessageLike = Field(default="", exclude=True)
    """What an error says in place of `detail`, if that names options."""
    fixes: list[MessageLike] = Field(default_factory=list, exclude=True)
    """The sentences of an error's advice, if that is not just to pass --force."""

    @classmethod
    def failed(
        cls, name: str, count: int, what: MessageLike, fixes: Sequence[MessageLike] = ()
    ) -> Self:
        found = cls(name=name, outcome="failed", count=count, detail=str(what))
        return found.replace(failure=what, fixes=list(fixes))


class ChecksFailed(TablehaulError):
    """A delivery that was held back, with the results of all its checks."""

    checks: list[CheckReport]
    by_table: dict[str, list[CheckReport]]


class RunReport(Record):
    """What a flow returns."""

    warnings: list[MessageLike]
    """Strings, in the report that a flow returns."""
    run_url: str | None = None
    """The run's page in Prefect's UI."""

    def worded(self, wording: Wording) -> Self:
        """Return the report with its warnings as finished text."""
        return self.replace(warnings=[render(warning, wording) for warning in self.warnings])


class PartReport(Record):
    """One file of a split: train, test or validation."""

    name: str
    path: str
    rows: int
    classes: dict[str, int]
    """Rows by value of the class column."""

    @property
    def shares(self) -> str:
        """Each class's percentage of the rows, for display."""
        return ", ".join(
            f"{name}: {percentage(n, self.rows)}" for name, n in sorted(self.classes.items())
        )


class SplitReport(RunReport):
    """The files that a split wrote."""

    parts: list[PartReport]
    class_column: str | None = None


class ExportReport(RunReport):
    """Where an export went, and how many rows it wrote."""

    to: str
    rows: int
    appended: bool
    removed_partitions: int = 0
    """Earlier partitions that the new rows have no values for."""
    sql: str = ""
    """The query that gave the rows."""

    @property
    def summary(self) -> str:
        """The outcome in a few words, such as "12 rows written"."""
        text = f"{counted(self.rows, 'row')} {'appended' if self.appended else 'written'}"
        if self.removed_partitions:
            text += f", {counted(self.removed_partitions, 'earlier partition')} removed"
        return text


class TableReport(Record):
    """The load or the inspection of one table, and its output files."""

    source: str
    table: str
    status: Status
    load_id: int | None
    mode: str = "replace"
    records: int
    rows: int
    rejected: int
    dropped: int
    skipped_lines: int
    merged: dict[str, int] | None = None
    """Rows inserted, updated and unchanged by a merge or a history."""
    superseded: int = 0
    """Source rows that --latest-by passed over for later ones."""
    missing: int = 0
    """Rows of the table, or current rows of a history, that the source lacks."""
    removed: int = 0
    """Missing rows that were deleted or, in a history, closed."""
    table_rows: int
    files: int
    is_unpivoted: bool = False
    """Whether each record became several rows."""
    copies: dict[str, str] = Field(default_factory=dict)
    """The files that an append passed over, each with its original, or "" if it is known only
    that the table has its rows."""
    replaced_files: list[str] = Field(default_factory=list)
    """The files whose earlier rows an append deleted."""
    periods: dict[str, str] = Field(default_factory=dict)
    """For a dated address, what became of each period that was looked at."""
    rejects: list[RejectReport] = Field(default_factory=list)
    """The first rejected records."""
    checks: list[CheckReport] = Field(default_factory=list)
    title: str = ""
    set_aside: list[SetAside] = Field(default_factory=list)
    notices: list[str] = Field(default_factory=list)
    """The findings that say what was done to a report's values."""
    findings: list[str]
    """What was detected about the source."""
    parquet: Path | str | None = None
    csv: Path | str | None = None
    split: SplitReport | None = None
    columns: list[ColumnReport]

    @property
    def copy_texts(self) -> list[str]:
        return [
            f"{name} (a copy of {original or 'rows in the table'})"
            for name, original in self.copies.items()
        ]

    @property
    def period_text(self) -> str:
        """The periods by their outcomes, for display."""
        return "; ".join(
            f"{ranges_text([p for p, own in self.periods.items() if own == outcome])} {outcome}"
            for outcome in dict.fromkeys(self.periods.values())
        )

    @property
    def flag_texts(self) -> list[str]:
        """Each column of flags with what it took, as text for display."""
        texts = []
        for column in self.columns:
            if column.flags:
                shown = Counter(column.flags).most_common(_SHOWN_FLAGS)
                taken = ", ".join(f'{count:,} x "{flag}"' for flag, count in shown)
                others = self.rows - column.nulls - sum(count for _, count in shown)
                more = f", and {others:,} more" if others > 0 else ""
                texts.append(f"{column.name} took {taken}{more}")
        return texts

    @property
    def effect(self) -> str:
        """What a mode that keeps rows did to the table, for display."""
        others = {
            "superseded": self.superseded,
            "closed" if self.mode == "history" else "deleted": self.removed,
            "missing from the source and kept": self.missing - self.removed,
        }
        counts = (self.merged or {"added": self.rows}) | {k: n for k, n in others.items() if n}
        done = ", ".join(f"{count:,} {what}" for what, count in counts.items())
        return f"{done}; the table has {counted(self.table_rows, 'row')}"


class Report(RunReport):
    """The ingest of one source, with all its tables."""

    source: str
    sha256: str
    tables: list[TableReport]
    other_files: int
    """The number of files that are no tables, or were not selected."""

    def worded(self, wording: Wording) -> Self:
        tables = [t.replace(split=t.split.worded(wording)) if t.split else t for t in self.tables]
        return super().worded(wording).replace(tables=tables)


class DatasetReport(Record):
    """The report or the error of one dataset of a sync."""

    name: str
    report: Report | None = None
    error: str | None = None


class SyncReport(RunReport):
    """The sync of one file's datasets."""

    file: Path
    datasets: list[DatasetReport]
    tables: list[TableReport]
    """The tables of all the datasets."""

    @classmethod
    def of(cls, file: Path, datasets: list[DatasetReport]) -> Self:
        """Return the report of a sync, with the datasets' tables and warnings collected."""
        reports = [dataset.report for dataset in datasets if dataset.report]
        return cls(
            file=file,
            datasets=datasets,
            tables=[table for report in reports for table in report.tables],
            warnings=[warning for report in reports for warning in report.warnings],
        )


class DatasetsFailed(TablehaulError):
    """A sync in which some datasets failed. Its report covers the others too."""

    report: SyncReport
