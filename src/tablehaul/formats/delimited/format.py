"""This module opens delimited text: it finds the encoding, the dialect, the header and the end."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePosixPath

import numpy as np

from tablehaul.errors import TablehaulError
from tablehaul.formats.contract import FileHead, Format, OpenRequest
from tablehaul.formats.delimited import sample
from tablehaul.formats.delimited.separators import looks_like_table
from tablehaul.formats.delimited.table import DelimitedTable
from tablehaul.formats.delimited.tokens import Tokens
from tablehaul.formats.encoding import Utf8File, as_text
from tablehaul.layout.footnotes import Footnotes, find_footnotes, too_few_footer_lines
from tablehaul.layout.table_layout import SAMPLE_ROWS, TableLayout, check_widths, find_layout
from tablehaul.layout.table_start import Row
from tablehaul.messages import listed
from tablehaul.options import Reading
from tablehaul.records.files import side_texts

_UCI_SUFFIXES = (".data", ".test")


class Delimited(Format):
    """Delimited reads CSV, TSV and their kin, where the file lies."""

    def recognizes(self, head: FileHead) -> bool:
        return True

    def why_no_table(self, name: str, path: Path) -> str | None:
        return None if looks_like_table(path) else "text without columns"

    def open(self, request: OpenRequest) -> Iterator[DelimitedTable]:
        data, reading, template = request.data, request.reading, request.template
        text = as_text(data.name, data.file, data.sha256, reading.encoding)
        if not (isinstance(template, DelimitedTable) and _begins_like(text, template)):
            template = _find_header(request, text)
        footnotes, footer = _find_footer(data.name, text.file.path, template, reading)
        is_uci = data.side_files or PurePosixPath(data.name).suffix.lower() in _UCI_SUFFIXES
        layout = template.layout
        yield template.replace(
            name=data.name,
            sha256=data.sha256,
            text=text,
            null_markers=["?"] if is_uci else [],
            end=text.file.size - len(footer),
            lines_aside=template.lines_above + layout.unit_rows + len(footer.splitlines()),
            findings=[text.finding(reading), *layout.findings, *footnotes.findings],
            warnings=[*text.warnings(reading), *layout.warnings, *footnotes.warnings],
        )


def _begins_like(text: Utf8File, template: DelimitedTable) -> bool:
    """Return whether a file has the template's very bytes, up to the end of its header."""
    if not template.layout.header:
        return False
    with template.text.file.path.open("rb") as theirs, text.file.path.open("rb") as ours:
        header = theirs.read(template.start)
        return header.endswith(b"\n") and ours.read(template.start) == header


def _find_header(request: OpenRequest, text: Utf8File) -> DelimitedTable:
    """Return the table as far as the file's start tells. Its end is still to be found."""
    data, reading, path = request.data, request.reading, text.file.path
    offset, line, dialect, why_delimiter = sample.find_start(data.name, path, reading)
    tokens = sample.first_records(data.name, path, dialect, offset, line)
    filled = np.flatnonzero(~tokens.blank)
    fix = f"If the separator is not {dialect.delimiter_name}, pass --delimiter."
    check_widths(data.name, tokens.widths[filled].tolist(), fix)
    first = int(filled[0])
    layout = find_layout(
        data.name,
        _rows(tokens, first),
        reading,
        side_texts(data.side_files),
        lambda n: tokens.raw(first + n),
    )
    if layout.width == 1 and reading.delimiter is None:
        layout = _doubt_single_column(data.name, layout)
    separator = f"separator {dialect.delimiter_name} ({why_delimiter})"
    records = first + np.array([layout.first_row, layout.first_record])
    header_line, record_line = (tokens.lines_before(records) + line).tolist()
    start = offset + int(tokens.offsets[records[1]])
    return DelimitedTable(
        name=data.name,
        sha256=data.sha256,
        names=layout.names,
        layout=layout.replace(findings=[separator, *layout.findings]),
        lines_above=header_line - 1,
        findings=[],
        warnings=[],
        text=text,
        dialect=dialect,
        start=start,
        end=start,
        first_line=record_line,
    )


def _rows(tokens: Tokens, first: int = 0) -> list[Row]:
    return [tokens.cells(record) for record in range(first, min(len(tokens), first + SAMPLE_ROWS))]


def _doubt_single_column(name: str, layout: TableLayout) -> TableLayout:
    """Warn that no separator was found, or fail if the file is only one line, like a message."""
    if layout.is_header_alone:
        raise TablehaulError(
            f"{name} is a single line of text, not a table: {listed(layout.names)}.",
            "Check the address.",
        )
    warning = "no separator was found, so it is one column. If not, pass --delimiter."
    return layout.replace(warnings=[*layout.warnings, warning])


def _find_footer(
    name: str, path: Path, template: DelimitedTable, reading: Reading
) -> tuple[Footnotes, bytes]:
    """Return the footnotes of a file that is laid out like the template, and their bytes."""
    dialect, start = template.dialect, template.start
    if reading.skip_footer is not None:
        lines = list(islice(sample.last_records(path, start, sample.LINES), reading.skip_footer))
        if len(lines) < reading.skip_footer:
            raise too_few_footer_lines(name, reading.skip_footer)
        return Footnotes(), b"".join(reversed(lines))

    def first_records() -> list[Row]:
        own_path = template.text.file.path
        return _rows(sample.first_records(name, own_path, dialect, start, template.first_line))

    records: list[bytes] = []

    def rows_upwards() -> Iterator[Row]:
        for record in sample.last_records(path, start, dialect):
            records.append(record)
            yield Tokens(record, dialect).cells(0)

    footnotes = find_footnotes(rows_upwards(), template.layout.width, first_records)
    return footnotes, b"".join(reversed(records[: footnotes.rows]))
