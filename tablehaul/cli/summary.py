"""The end of a run, for people and for programs."""

import json
import shlex

from tablehaul.phrases import counted, printable
from tablehaul.report import Report, SyncReport, TableReport

_MAX_WARNINGS = 20


def summary(report: Report | SyncReport, *, as_json: bool) -> str:
    if as_json:
        return json.dumps(report.model_dump(mode="json"))
    lines = [line for table in report.tables for line in _table_lines(table)]
    if isinstance(report, Report) and report.other_files:
        lines.append(f"Not loaded: {counted(report.other_files, 'other file')} of the source.")
    lines += [f"Warning: {warning}" for warning in report.warnings[:_MAX_WARNINGS]]
    if (hidden := len(report.warnings) - _MAX_WARNINGS) > 0:
        lines.append(f"...and {counted(hidden, 'more warning')}; --json lists them all.")
    query = f"select * from {report.tables[0].table} limit 5"
    lines += [
        "",
        f"Query it:  tablehaul sql {shlex.quote(query)}",
        'Connect:   psql "$(tablehaul url)"',
    ]
    return "\n".join(map(printable, lines))


def _table_lines(table: TableReport) -> list[str]:
    shape = f"{counted(table.rows, 'row')}, {counted(len(table.columns), 'column')}"
    lines = [f"{table.table}: {table.status}, {shape}, from {table.source}"]
    if table.rejected:
        query = f"select * from _tablehaul.rejects where load_id = {table.load_id}"
        lines.append(f"  Rejected: {table.rejected:,}; see tablehaul sql {shlex.quote(query)}")
    if table.skipped_lines:
        skipped = counted(table.skipped_lines, "line")
        lines.append(f"  Skipped:  {skipped} (titles, blank lines or repeated headers)")
    nulls = [
        f'{column.name} {count:,} x "{marker}"'
        for column in table.columns
        for marker, count in column.missing.items()
    ]
    if nulls:
        more = f", and {len(nulls) - 4} more (see --json)" if len(nulls) > 4 else ""
        lines.append(f"  As NULL:  {', '.join(nulls[:4])}{more}")
    if table.parquet:
        lines.append(f"  Parquet:  {table.parquet}")
    return lines
