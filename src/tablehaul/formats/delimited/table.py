"""Reading of a delimited file's ranges, as columns of text and their rejects."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from tablehaul.columnar.arrays import equal_to, from_numpy, from_texts, to_numpy
from tablehaul.formats.contract import (
    Range,
    Reject,
    Remarks,
    SourceBatch,
    SourceTable,
    wrong_width,
)
from tablehaul.formats.delimited import unclosed_quotes
from tablehaul.formats.delimited.dialect import MISFIT_MARK, Dialect, Opening, Positions
from tablehaul.formats.delimited.ranges import ByteRange, ranges
from tablehaul.formats.delimited.tokens import Tokens
from tablehaul.formats.encoding import Utf8File
from tablehaul.layout.header_names import is_ruler
from tablehaul.layout.table_layout import TableLayout
from tablehaul.options import Reading
from tablehaul.records.files import StampedFile

MISQUOTED = "a quote that is not closed or not doubled"
MISALIGNED = "values that do not line up with the columns"

_SUMMED_BYTES = 1 << 22


class DelimitedTable(SourceTable):
    """The records between two offsets of a UTF-8 file."""

    layout: TableLayout
    text: Utf8File
    opening: Opening
    has_quotes: bool
    start: int
    """Offset of the first record."""
    end: int
    """Offset just past the last record."""
    first_line: int
    groups: list[tuple[int, str]] = Field(default_factory=list)
    """Each group label, with the offset at which its records start."""
    other_offsets: list[int] = Field(default_factory=list)
    """Offsets of the lines among the records that are not records."""

    @property
    def dialect(self) -> Dialect:
        return self.opening.dialect

    @property
    def _splitting(self) -> Dialect:
        """The dialect, but without a quote that the file lacks, which saves looking for it."""
        return self.dialect if self.has_quotes else self.dialect.replace(quote="")

    @property
    def delimiter(self) -> str:
        return self.dialect.delimiter

    @property
    def unnamed_widths(self) -> tuple[int, ...]:
        """The widths of columns that only their places tell apart. Each is 0 if split at blanks."""
        if self.layout.header:
            return ()
        return (0,) * self.layout.width if self.dialect.is_split_at_blanks else self.dialect.widths

    @property
    def size(self) -> int:
        return self.end - self.start

    @property
    def files(self) -> list[StampedFile]:
        return [self.text.file]

    @property
    def least_record_bytes(self) -> float:
        return self.layout.least_width

    def ranges(self, size: int) -> Iterator[ByteRange]:
        file = self.text.file
        file.check_unchanged(self.name)
        yield from ranges(
            self.name, file.path, self._splitting, self.start, self.first_line, size, self.end
        )
        file.check_unchanged(self.name)

    def read(self, records: Range, reading: Reading) -> SourceBatch:
        assert isinstance(records, ByteRange)
        tokens, width = self._tokens(records), self.layout.width
        good, bad = self._sort_records(tokens, records, reading)
        values, count = tokens.columns(good, range(width)), len(good)
        for stand_in, text in () if self.dialect.widths else self.dialect.stand_ins.items():
            values = pc.replace_substring(values, stand_in, text)
        columns = [values.slice(position * count, count) for position in range(width)]
        if self.groups:
            columns.append(self._group_labels(tokens.offsets[good] + records.start))
        lines = (tokens.lines_before(bad) + records.first_line).tolist() if len(bad) else []

        is_trimmed = partial(tokens.is_trimmed, good, self._splitting.blanks)

        def locate(rows: Positions) -> list[tuple[int, str]]:
            found = (tokens.lines_before(good[rows]) + records.first_line).tolist()
            return [(n, self._raw(tokens, row)) for n, row in zip(found, good[rows], strict=True)]

        return SourceBatch(
            pa.RecordBatch.from_arrays(columns, self.names),
            rejects=[
                self._reject(tokens, record, line) for record, line in zip(bad, lines, strict=True)
            ],
            is_text=True,
            quoted=tokens.short_quoted(good, len(columns)),
            is_trimmed=None if self.dialect.widths else is_trimmed,
            locate=locate,
            remarks=Remarks(
                skipped=len(tokens) - count - len(bad),
                last_row=tokens.cells(good[-1]) if count else [],
                doubtful_quote=self._doubtful_quote(tokens, good, records),
            ),
        )

    def count_rows(self, records: Range, reading: Reading) -> int:
        assert isinstance(records, ByteRange)
        return len(self._sort_records(self._tokens(records), records, reading)[0])

    def cells(self, positions: list[int]) -> Iterator[Sequence[str]]:
        """Yield each record's cells at these positions."""
        for records in self.ranges(_SUMMED_BYTES):
            tokens = self._tokens(records)
            rows = np.flatnonzero(~tokens.blank)
            yield from zip(*(tokens.columns(rows, [p]).to_pylist() for p in positions), strict=True)

    def _tokens(self, records: ByteRange) -> Tokens:
        data = records.read(self.text.file.path)
        self.text.file.check_unchanged(self.name)
        dialect, width = self._splitting, self.layout.width
        return unclosed_quotes.without_unclosed(Tokens(data, dialect), data, dialect, width)

    def _sort_records(
        self, tokens: Tokens, records: ByteRange, reading: Reading
    ) -> tuple[Positions, Positions]:
        """Return the well-formed records and the malformed ones. The rest are skipped."""
        width = self.layout.width
        least_width = 0 if reading.pad_short_rows else self.layout.least_width
        regular = (least_width <= tokens.widths) & (tokens.widths <= width) & ~tokens.misquoted
        is_record = ~tokens.blank
        if self.dialect.widths:
            regular &= tokens.widths == len(self.dialect.widths)
            regular[tokens.having(MISFIT_MARK)] = False
        if self.other_offsets:
            is_record &= ~np.isin(tokens.offsets[:-1] + records.start, self.other_offsets)
        if self.layout.has_rulers:
            is_record[_rulers(tokens)] = False
        good = np.flatnonzero(regular & is_record)
        for header in self.layout.repeated_rows:
            repeats = good[tokens.first_lengths(good) == len(header[0].encode())]
            for position, name in enumerate(header):
                if len(repeats):
                    repeats = repeats[equal_to(tokens.columns(repeats, [position]), name)]
            good = np.setdiff1d(good, repeats, assume_unique=True) if len(repeats) else good
        return good, np.flatnonzero(~regular & is_record)

    def _group_labels(self, offsets: Positions) -> pa.Array:
        starts, labels = zip(*self.groups, strict=True)
        return from_texts(["", *labels]).take(from_numpy(np.searchsorted(starts, offsets, "right")))

    def _raw(self, tokens: Tokens, record: int) -> str:
        """Return a record's text as it is in the source, from before any rewriting."""
        escapes = {s: f"\\{mark}" for mark, s in self.dialect.escape_stand_ins.items()}
        return self.dialect.restore(tokens.raw(record).translate(str.maketrans(escapes)))

    def _reject(self, tokens: Tokens, record: int, line: int) -> Reject:
        raw = self._raw(tokens, record)
        fields, width = int(tokens.widths[record]), self.layout.width
        if tokens.misquoted[record]:
            return Reject(self.name, line, raw, MISQUOTED)
        if self.dialect.widths and (misfit := tokens.raw(record).partition(MISFIT_MARK)[2]):
            return Reject(self.name, line, misfit, MISALIGNED)
        return Reject(self.name, line, raw, wrong_width(fields, width), is_short=fields < width)

    def _doubtful_quote(
        self, tokens: Tokens, good: Positions, records: ByteRange
    ) -> tuple[int, int] | None:
        record = unclosed_quotes.find_doubtful_record(tokens, good, self.dialect, self.layout.width)
        if record is None:
            return None
        first, following = tokens.lines_before(np.array([record, record + 1])).tolist()
        return first + records.first_line, max(following - first, 1)


def _rulers(tokens: Tokens) -> list[int]:
    """Return the records that are rulers. Many may start with dashes that mean no value."""
    drawn = np.flatnonzero(tokens.starts_drawn())
    for position in range(1, tokens.widths[drawn].max(initial=0)):
        if len(drawn):
            cells = tokens.columns(drawn, [position])
            drawn = drawn[to_numpy(pc.match_substring_regex(cells, "^[-+=]*$"), bool)]
    return [record for record in drawn.tolist() if is_ruler(tokens.cells(record))]
