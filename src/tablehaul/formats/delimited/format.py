"""Opening of delimited text: its encoding, its dialect and its tables."""

from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from tablehaul.errors import NoTable, TablehaulError
from tablehaul.formats.contract import (
    FileHead,
    Format,
    OpenRequest,
    SkippedTable,
    numbered,
    split_label,
)
from tablehaul.formats.delimited import sample
from tablehaul.formats.delimited.cutting import cut_copy
from tablehaul.formats.delimited.dialect import Dialect, Opening
from tablehaul.formats.delimited.fixed_width import find_widths, looks_aligned
from tablehaul.formats.delimited.ranges import ranges
from tablehaul.formats.delimited.rewriting import rewritten_copy
from tablehaul.formats.delimited.separators import guess_escapes, looks_like_table
from tablehaul.formats.delimited.survey import Survey
from tablehaul.formats.delimited.table import DelimitedTable
from tablehaul.formats.delimited.text_grid import TextGrid, TextOutline
from tablehaul.formats.delimited.unclosed_quotes import are_stray
from tablehaul.formats.encoding import Utf8File, as_text
from tablehaul.layout.plain import find_plain_table
from tablehaul.layout.plain_table import PlainTable
from tablehaul.layout.table_layout import TableLayout, check_widths
from tablehaul.layout.tables import GridTable, find_tables
from tablehaul.messages import Message, MessageLike, listed
from tablehaul.options import Reading
from tablehaul.records.base import key_of
from tablehaul.records.files import side_texts

_UCI_SUFFIXES = (".data", ".test")
_STRAY_QUOTES = (
    "each line is a whole record, so quotes are read as ordinary characters. If they enclose values"
    " of several lines, pass {--quote:{quote}}."
)


class Delimited(Format):
    """Reader of CSV, TSV and the like, in place and without a spool."""

    def recognizes(self, head: FileHead) -> bool:
        return True

    def why_no_table(self, name: str, path: Path) -> NoTable | None:
        is_table = looks_like_table(path) or looks_aligned(name, path)
        return None if is_table else NoTable("text without columns")

    def open(self, request: OpenRequest) -> Iterator[DelimitedTable | SkippedTable]:
        data = request.data
        text = as_text(data.name, data.file, data.sha256, request.reading.encoding)
        first, *rest = _TextFile(request, text).tables()
        rest = [table.replace(sha256=key_of(data.sha256, n)) for n, table in enumerate(rest, 2)]
        yield from numbered([first, *rest], request.selection)


class _TextFile:
    """A text file with its dialect, in which tables are found from the top down."""

    def __init__(self, request: OpenRequest, text: Utf8File) -> None:
        self._request, self._text = request, text
        self._name, reading = request.data.name, request.reading
        self._template = template = _template_for(request, text)
        self._warnings: list[MessageLike] = []
        self._widths_finding = ""
        path = text.file.path
        opening = template.opening if template else sample.find_opening(self._name, path, reading)
        self._open(opening)
        if not template and (dialect := self._fixed_dialect()):
            self._cut(opening.replace(dialect=dialect))
            return
        lines = self._survey.backslashes
        if reading.escape and not lines:
            lines = sample.first_records(self._name, path, opening, self._end)
        escaped = guess_escapes(lines, opening.dialect, reading.escape)
        opening = opening.replace(dialect=opening.dialect.replace(escaped=escaped))
        self._text = rewritten_copy(self._name, text, request.data.sha256, opening.dialect)
        if self._text is not text:
            self._open(sample.opening_in_copy(self._name, self._text.file.path, opening))
        if reading.quote is None and self._survey.has_open_quotes:
            self._check_quotes()

    def _open(self, opening: Opening) -> None:
        path, footer = self._text.file.path, self._request.reading.skip_footer
        self._opening, self._end = opening, self._text.file.size
        if footer:
            self._end = sample.footer_offset(self._name, path, opening.offset, footer)
        self._survey = Survey(self._name, path, opening, self._end)

    def _fixed_dialect(self) -> Dialect | None:
        """Return the dialect of fixed-width text, if that is asked for or found."""
        reading = self._request.reading
        if reading.widths:
            return Dialect(delimiter=reading.delimiter or "", quote="", widths=(*reading.widths,))
        if reading.delimiter is not None:
            return None
        widths = find_widths(self._name, self._text.file.path, self._opening, self._end)
        return Dialect(delimiter=" ", quote="", widths=widths) if widths else None

    def _cut(self, opening: Opening) -> None:
        cut = cut_copy(self._name, self._text, self._request.data.sha256, opening, self._end)
        self._text, self._warnings = cut.text, cut.warnings
        why = "as asked" if self._request.reading.widths else "the lines align there"
        widths = ",".join(map(str, opening.dialect.widths))
        self._widths_finding = f"fixed widths {widths}, in {cut.measure} ({why})"
        self._open(opening)

    def _check_quotes(self) -> None:
        """Read quotes as ordinary characters if they would only join whole records."""
        opening, path, dialect = self._opening, self._text.file.path, self._opening.dialect
        place = (opening.offset, opening.line, sample.WHOLE_BYTES, self._end)
        pieces = (piece.read(path) for piece in ranges(self._name, path, dialect, *place))
        if dialect.quote not in dialect.escaped and are_stray(pieces, dialect):
            self._open(opening.replace(dialect=dialect.replace(quote="")))
            self._warnings.append(Message.of(_STRAY_QUOTES, quote=dialect.quote))

    def tables(self) -> Iterator[DelimitedTable]:
        """Yield the tables, under the file's own name. Options about lines apply to the first."""
        request, path = self._request, self._text.file.path
        opening, reading = self._opening, request.reading
        sides = side_texts(request.data.side_files)
        template = self._template.layout if self._template else None
        separator = opening.dialect.delimiter_name
        fix = Message.of("If the separator is not {name}, pass {--delimiter}.", name=separator)
        while True:
            head = sample.head_of(self._name, path, opening, self._end)
            grid = TextGrid(head, opening.dialect, opening.offset, opening.line)
            check_widths(self._name, grid.tokens.widths[~grid.tokens.blank][:400].tolist(), fix)
            plain = find_plain_table(self._name, grid, reading, sides, template)
            if not plain:
                outline = TextOutline(self._name, path, opening, self._end)
                for one in find_tables(self._name, outline, reading, sides, template):
                    yield self._table(one, outline, outline.offset_of(one.region.stop))
                return
            following = self._next_opening(plain, grid) if reading.skip_footer is None else None
            stop = following.offset if following else self._end
            yield self._table(plain, grid, stop)
            if not following:
                return
            opening, reading, sides, template = following, Reading(), [], None

    def _next_opening(self, plain: PlainTable, grid: TextGrid) -> Opening | None:
        """Return where another table follows a plain one, if one does."""
        if (first := plain.first_line) is None:
            return None
        if not (gap := self._survey.gap_after(grid.offset_of(first))):
            return None
        opening = self._opening.replace(**gap._asdict())
        data = sample.first_records(self._name, self._text.file.path, opening, self._end)
        following = TextGrid(data, opening.dialect, *gap)
        if (start := plain.next_table(following)) is None:
            return None
        return opening.replace(offset=following.offset_of(start), line=following.line_of(start))

    def _table(self, found: GridTable, grid: TextGrid | TextOutline, stop: int) -> DelimitedTable:
        """Return a table whose notes end at `stop`."""
        data, reading, layout = self._request.data, self._request.reading, found.layout
        is_uci = data.side_files or PurePosixPath(data.name).suffix.lower() in _UCI_SUFFIXES
        is_first = grid.offset_of(found.region.start) == self._opening.offset
        if is_first and reading.skip_lines:
            found.add_titles(self._skipped_lines(reading.skip_lines))
        first_line = 1 if is_first else grid.line_of(found.region.start)
        table = DelimitedTable(
            name=data.name,
            sha256=data.sha256,
            names=found.names,
            descriptions=layout.descriptions,
            continued=found.continued,
            null_markers=["?"] if is_uci else [],
            layout=layout,
            lines_above=grid.line_of(layout.first_row) - first_line,
            findings=[],
            warnings=[],
            text=self._text,
            opening=self._opening,
            has_quotes=self._survey.has_quotes,
            start=grid.offset_of(layout.first_record),
            end=stop if layout.is_plain else grid.offset_of(found.region.end),
            first_line=grid.line_of(layout.first_record),
            groups=[(grid.offset_of(index), label) for index, label in found.groups],
        )
        if isinstance(found, PlainTable) and reading.skip_footer is None:
            table = table.replace(end=self._find_end(table, found))
        separator = f"separator {table.dialect.delimiter_name} ({self._opening.why_delimiter})"
        is_guessed = reading.delimiter is None and not reading.widths
        doubts = _single_column_doubts(data.name, layout) if is_guessed else []
        below = self._count_lines(table.end, self._text.file.size if stop == self._end else stop)
        return table.replace(
            other_offsets=[grid.offset_of(index) for index in sorted(found.region.inner)],
            lines_aside=table.lines_above + len(layout.unused_rows) + below,
            title=found.title,
            set_aside=found.set_aside,
            findings=[
                self._text.finding(reading),
                self._widths_finding or separator,
                *found.findings,
            ],
            warnings=[
                *self._text.warnings(reading),
                *self._warnings,
                *layout.warnings,
                *found.warnings,
                *doubts,
            ],
        )

    def _skipped_lines(self, count: int) -> TextGrid:
        with self._text.file.path.open("rb") as file:
            skipped = file.read(min(self._opening.offset, sample.WHOLE_BYTES)).splitlines()
        above = b"\n".join(skipped[:count]).removeprefix(BOM_UTF8)
        return TextGrid(above.decode(errors="ignore").encode(), self._opening.dialect)

    def _find_end(self, table: DelimitedTable, found: PlainTable) -> int:
        """Return the offset at which a plain table's records end."""
        offset, data = self._survey.tail(table.start, table.end)
        if not data:
            return table.end
        tail = TextGrid(data, self._opening.dialect, offset)

        def columns(positions: list[int]) -> Iterator[Sequence[str]]:
            return table.replace(end=tail.offset_of(found.region.end)).cells(positions)

        return tail.offset_of(found.close_with_tail(tail, columns))

    def _count_lines(self, start: int, end: int) -> int:
        if start == end:
            return 0
        with self._text.file.path.open("rb") as file:
            file.seek(start)
            return len(file.read(end - start).splitlines())


def _template_for(request: OpenRequest, text: Utf8File) -> DelimitedTable | None:
    """Return the template if this file has its very bytes, up to the end of its header."""
    template = request.template
    if not (isinstance(template, DelimitedTable) and template.layout.header):
        return None
    has_own_quoting = not template.dialect.quote and request.reading.quote is None
    if has_own_quoting or template.dialect.stand_ins or split_label(template.name)[1]:
        return None
    with template.text.file.path.open("rb") as theirs, text.file.path.open("rb") as ours:
        header = theirs.read(template.start)
        return template if header.endswith(b"\n") and ours.read(template.start) == header else None


def _single_column_doubts(name: str, layout: TableLayout) -> list[MessageLike]:
    """Warn if no separator was found, or fail if the file is only one line, like a message."""
    if layout.width > 1:
        return []
    if layout.is_header_alone:
        raise TablehaulError(
            f"{name} is a single line of text, not a table: {listed(layout.names)}.",
            "Check the address.",
        )
    return [Message.of("no separator was found, so it is one column. If not, pass {--delimiter}.")]
