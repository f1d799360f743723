"""The summary at the end of a run, as text or as JSON."""

import json
import shlex

from tablehaul.messages import counted, excerpt, listed, printable
from tablehaul.report import ExportReport, Report, SplitReport, SyncReport, TableReport

_MAX_WARNINGS, _MAX_NOTICES = 20, 4


def summary_text(report: Report | SyncReport | ExportReport | SplitReport, *, as_json: bool) -> str:
    """Return a report as text for people, or as one JSON object."""
    if as_json:
        return json.dumps(report.model_dump(mode="json"))
    ending = []
    if isinstance(report, ExportReport):
        lines = [f"{report.to}: {report.summary}"]
    elif isinstance(report, SplitReport):
        lines = _split_lines(report)
    elif isinstance(report, SyncReport) and not report.tables:
        lines = ["No table was loaded."]
    else:
        lines = [line for table in report.tables for line in _table_lines(table)]
        query = shlex.quote(f"select * from {report.tables[0].table} limit 5")
        ending = ["", f"Query it:  tablehaul sql {query}", 'Connect:   psql "$(tablehaul url)"']
    if report.run_url:
        ending.append(f"In the UI: {report.run_url}")
    return "\n".join(map(printable, lines + warning_lines(report) + ending))


def warning_lines(report: Report | SyncReport | ExportReport | SplitReport) -> list[str]:
    """Return the lines that count the files that were not loaded, and show the first warnings."""
    lines = []
    if isinstance(report, Report) and report.other_files:
        lines.append(f"Not loaded: {counted(report.other_files, 'other file')} of the source.")
    lines += [f"Warning: {warning}" for warning in report.warnings[:_MAX_WARNINGS]]
    if (hidden := len(report.warnings) - _MAX_WARNINGS) > 0:
        lines.append(f"...and {counted(hidden, 'more warning')}; --json lists them all.")
    return lines


def _split_lines(report: SplitReport) -> list[str]:
    return [
        f"{part.path}: {counted(part.rows, 'row')}"
        + (f"; {report.class_column} {part.shares}" if part.classes else "")
        for part in report.parts
    ]


def _table_lines(table: TableReport) -> list[str]:
    shape = f"{counted(table.rows, 'row')}, {counted(len(table.columns), 'column')}"
    lines = [f"{table.table}: {table.status}, {shape}, from {table.source}"]
    if table.title:
        lines.append(f"  Title:    {excerpt(table.title)}")
    if table.mode != "replace":
        lines.append(f"  {table.mode.capitalize() + ':':<10}{table.effect}")
    if table.periods:
        lines.append(f"  Periods:  {table.period_text}")
    if table.copies:
        lines.append(f"  Left out: {_first_few(table.copy_texts)}")
    if table.replaced_files:
        lines.append(f"  Replaced: the earlier rows of {_first_few(table.replaced_files)}")
    if passed := sum(check.outcome == "passed" for check in table.checks):
        lines.append(f"  Checks:   {passed:,} passed")
    lines += [f"  Forced:   {check.detail}" for check in table.checks if check.outcome == "forced"]
    made = table.rows + table.rejected + table.dropped
    read = counted(table.records, "record")
    if table.is_unpivoted and made:
        lines.append(f"  Unpivot:  {read} became {counted(made, 'row')}")
        read = counted(made, "row")
    if table.rejected:
        lines.append(
            f"  Rejected: {table.rejected:,}; see tablehaul rejects {shlex.quote(table.table)}"
        )
    if table.dropped:
        lines.append(f"  Dropped:  {table.dropped:,} of {read}")
    if (added := made - table.records) and not table.is_unpivoted:
        lines.append(f"  Added:    {counted(added, 'row')}, by the transform")
    if table.skipped_lines:
        skipped = counted(table.skipped_lines, "line")
        lines.append(f"  Skipped:  {skipped} {_what_was_skipped(table)}")
    lines += [f"  Layout:   {notice}" for notice in table.notices[:_MAX_NOTICES]]
    nulls = [
        f'{column.name} {count:,} x "{marker}"'
        for column in table.columns
        for marker, count in column.missing.items()
    ]
    if nulls:
        lines.append(f"  As NULL:  {_first_few(nulls)}")
    lines += [f"  Flags:    {text}" for text in table.flag_texts]
    if units := [f"{column.name} in {column.unit}" for column in table.columns if column.unit]:
        lines.append(f"  Units:    {_first_few(units)}")
    if table.parquet:
        lines.append(f"  Parquet:  {table.parquet}")
    if table.csv:
        lines.append(f"  CSV:      {table.csv}")
    if table.split:
        lines += [f"  Split:    {line}" for line in _split_lines(table.split)]
    return lines


def _what_was_skipped(table: TableReport) -> str:
    """Return the kinds of the skipped lines, with the first that is not the title."""
    others = [line for line in table.set_aside if line.text not in table.title]
    if not others:
        return "(titles, blank lines or repeated headers)"
    return f"such as the {others[0].label} {listed([others[0].text])}; --json lists them"


def _first_few(texts: list[str]) -> str:
    more = f", and {len(texts) - 4:,} more (see --json)" if len(texts) > 4 else ""
    return ", ".join(texts[:4]) + more
