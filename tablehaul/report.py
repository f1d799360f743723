"""What a run gives back: the flow's result, and the output of --json."""

from pathlib import Path
from typing import Literal

from tablehaul.records import Record


class ColumnReport(Record):
    name: str
    source_name: str
    type: str
    missing: dict[str, int]
    """How often each missing-value marker became NULL."""


class TableReport(Record):
    source: str
    table: str
    status: Literal["loaded", "unchanged"]
    load_id: int
    rows: int
    rejected: int
    dropped: int = 0
    skipped_lines: int
    parquet: Path | None = None
    columns: list[ColumnReport]


class Report(Record):
    source: str
    sha256: str
    tables: list[TableReport]
    warnings: list[str]
