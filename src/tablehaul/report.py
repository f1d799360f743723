"""What a run gives back: the flow's result, and the output of --json."""

from pathlib import Path
from typing import Literal, Self

from tablehaul.errors import TablehaulError
from tablehaul.messages import counted
from tablehaul.records.base import Record

Status = Literal["loaded", "unchanged", "inspected"]


class Counts(Record):
    """Records read = rows + rejected + dropped, unless a transform added rows."""

    records: int
    rows: int
    rejected: int
    dropped: int
    skipped_lines: int


class ColumnReport(Record):
    name: str
    source_name: str
    type: str
    spelling: str
    """How its numbers or dates are written, where there are several ways."""
    missing: dict[str, int]
    """How often each missing-value marker became NULL."""
    nulls: int
    range: tuple[str, str] | None
    """The least and the greatest value. Nothing for text, which has `lengths`."""
    lengths: tuple[int, int] | None

    @property
    def extent(self) -> str:
        if not self.lengths:
            return " to ".join(self.range or ())
        least, most = self.lengths
        return f"{least:,} to " * (least < most) + counted(most, "character")


class PartReport(Record):
    name: str
    path: str
    rows: int
    classes: dict[str, int]
    """How many rows have each value of the class column."""

    @property
    def shares(self) -> str:
        return ", ".join(f"{name}: {n / self.rows:.1%}" for name, n in sorted(self.classes.items()))


class SplitReport(Record):
    parts: list[PartReport]
    class_column: str | None = None
    warnings: list[str]


class ExportReport(Record):
    to: str
    rows: int
    appended: bool
    warnings: list[str]

    @property
    def gist(self) -> str:
        return f"{counted(self.rows, 'row')} {'appended' if self.appended else 'written'}"


class TableReport(Record):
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
    """How many of the rows were inserted, updated and unchanged."""
    table_rows: int
    files: int
    findings: list[str]
    """What was detected."""
    parquet: Path | str | None = None
    csv: Path | str | None = None
    split: SplitReport | None = None
    columns: list[ColumnReport]

    @property
    def effect(self) -> str:
        """Of an append or a merge."""
        counts = self.merged or {"added": self.rows}
        done = ", ".join(f"{count:,} {what}" for what, count in counts.items())
        return f"{done}; the table has {counted(self.table_rows, 'row')}"


class Report(Record):
    source: str
    sha256: str
    tables: list[TableReport]
    other_files: int
    """Those of the source that are not tables, or were not selected."""
    warnings: list[str]


class DatasetReport(Record):
    name: str
    report: Report | None = None
    error: str | None = None


class SyncReport(Record):
    file: Path
    datasets: list[DatasetReport]
    tables: list[TableReport]
    """Those of all datasets, as are the warnings."""
    warnings: list[str]

    @classmethod
    def of(cls, file: Path, datasets: list[DatasetReport]) -> Self:
        reports = [dataset.report for dataset in datasets if dataset.report]
        return cls(
            file=file,
            datasets=datasets,
            tables=[table for report in reports for table in report.tables],
            warnings=[warning for report in reports for warning in report.warnings],
        )


class DatasetsFailed(TablehaulError):
    """Some datasets of a sync failed. The report has the others as well."""

    report: SyncReport
