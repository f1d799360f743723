"""What a run's page shows beside its logs: progress bars, and a report in Markdown."""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import cast
from uuid import UUID

import httpx
from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    update_progress_artifact,
)
from prefect.runtime import flow_run
from slugify import slugify

from tablehaul.messages import counted, printable
from tablehaul.report import (
    ColumnReport,
    ExportReport,
    Report,
    SplitReport,
    SyncReport,
    TableReport,
)
from tablehaul.runtime import progress

_SECONDS_BETWEEN_UPDATES = 1


@contextmanager
def progress_bar(label: str, total: int | None) -> Iterator[progress.Advance]:
    """A step that is over before its first update costs no request."""
    artifact: UUID | None = None
    done = 0
    shown_at = time.monotonic()

    def show(percent: float) -> None:
        nonlocal artifact, shown_at
        with suppress(httpx.HTTPError):  # A bar is not worth a load.
            if artifact:
                update_progress_artifact(artifact, percent)
            else:
                artifact = cast(UUID, create_progress_artifact(percent, description=_text(label)))
        shown_at = time.monotonic()

    def advance(size: int) -> None:
        nonlocal done
        done += size
        if total and time.monotonic() - shown_at >= _SECONDS_BETWEEN_UPDATES:
            show(min(100, 100 * done / total))

    yield advance
    if artifact:
        show(100)


def publish_report(report: Report) -> None:
    lines = [f"Source: {_text(report.source)}", "", f"SHA-256: `{report.sha256}`"]
    if report.other_files:
        lines += ["", f"Not loaded: {counted(report.other_files, 'other file')}."]
    lines += _warnings(report.warnings)
    for table in report.tables:
        lines += _table_report(table)
    rows = counted(sum(table.rows for table in report.tables), "row")
    gist = f"{rows} in {counted(len(report.tables), 'table')}"
    _publish(
        f"ingest {flow_run.name}", f"{gist}, {counted(len(report.warnings), 'warning')}", lines
    )


def publish_sync_report(report: SyncReport) -> None:
    rows: list[tuple[str, ...]] = []
    for dataset in report.datasets:
        name = _text(dataset.name)
        if dataset.report:
            rows += [(name, _text(t.table), t.status, f"{t.rows:,}") for t in dataset.report.tables]
        else:
            rows.append((name, "", "**failed**", ""))
    lines = [
        f"File: {_text(str(report.file))}",
        *_grid(("dataset", "table", "status", "rows"), rows),
    ]
    errors = [f"\n{_text(d.name)}: {_text(d.error)}" for d in report.datasets if d.error]
    gist = f"{counted(len(report.datasets), 'dataset')}, {len(errors)} failed"
    _publish(f"sync {report.file.stem}", gist, lines + errors)


def publish_export_report(report: ExportReport) -> None:
    gist = report.gist
    _publish(
        f"export {flow_run.name}",
        gist,
        [f"{gist}: {_text(report.to)}", *_warnings(report.warnings)],
    )


def publish_split_report(report: SplitReport) -> None:
    gist = ", ".join(f"{part.name} {part.rows:,}" for part in report.parts)
    _publish(f"split {flow_run.name}", gist, _split_grid(report) + _warnings(report.warnings))


def _split_grid(report: SplitReport) -> list[str]:
    rows = [(p.name, f"{p.rows:,}", _text(p.shares), _text(p.path)) for p in report.parts]
    return _grid(("part", "rows", _text(report.class_column or ""), "file"), rows)


def _warnings(warnings: list[str]) -> list[str]:
    return ["", "## Warnings", "", *(f"- {_text(text)}" for text in warnings)] if warnings else []


def _publish(key: str, gist: str, lines: list[str]) -> None:
    """Prefect lists the reports with one key as the history of one artifact."""
    create_markdown_artifact("\n".join(lines), key=slugify(key), description=gist)


def _table_report(table: TableReport) -> list[str]:
    counts = (table.records, table.rows, table.rejected, table.dropped, table.skipped_lines)
    lines = [
        "",
        f"## {_text(table.table)}: {table.status}",
        "",
        f"From {_text(table.source)}. Detected: {', '.join(map(_text, table.findings))}.",
        *_grid(
            ("records read", "loaded", "rejected", "dropped", "lines skipped"),
            [[f"{count:,}" for count in counts]],
        ),
    ]
    if table.mode != "replace":
        lines.append(f"\n{table.mode.capitalize()}: {table.effect}.")
    if table.rejected:
        lines.append(
            f"\nRejects: `select * from _tablehaul.rejects where load_id = {table.load_id}`"
        )
    for kind, path in (("Parquet", table.parquet), ("CSV", table.csv)):
        if path:
            lines.append(f"\n{kind}: {_text(str(path))}")
    if table.split:
        lines += _split_grid(table.split)
    head = ("column", "in the source", "type", "nulls", "range")
    return lines + _grid(head, map(_column_cells, table.columns))


def _column_cells(column: ColumnReport) -> list[str]:
    return [
        _text(column.name),
        _text(column.source_name),
        column.type,
        f"{column.nulls:,}",
        column.extent,
    ]


def _grid(head: tuple[str, ...], rows: Iterable[Iterable[str]]) -> list[str]:
    # A bar ends a cell even within a code span, unless an odd number of backslashes precedes it.
    escaped = ([re.sub(r"(\\*)\|", r"\1\1\\|", cell) for cell in row] for row in rows)
    return ["", *(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *escaped))]


def _text(text: str) -> str:
    """Other people's text as a code span, where nothing becomes markup or a link."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {printable(text.replace(chr(10), ' '))} {fence}" if text.strip() else ""
