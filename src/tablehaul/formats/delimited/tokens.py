"""Splitting of delimited text into records and fields.

Arrow's CSV reader cannot give a record's line or raw text, nor tell a quoted blank from an unquoted
one. So kernels find the boundaries, and cut Arrow columns along them.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tablehaul.columnar.arrays import strings
from tablehaul.formats.delimited.dialect import (
    Dialect,
    Mask,
    Positions,
    byte_roles,
    lines_before,
    quoted_spans,
)
from tablehaul.infer.marks import NULL_WORDS
from tablehaul.kernels import fields

_LONGEST_NULL = max(map(len, NULL_WORDS))
_NULL_INITIALS = [ord(word[0]) for word in NULL_WORDS]


class Tokens:
    """Boundaries of the records and fields in a block of whole records.

    `offsets`, `widths`, `misquoted` and `blank` have an entry for each record. `opens` and `closes`
    have the start and the end of each quoted value.
    """

    def __init__(
        self, data: bytes | memoryview, dialect: Dialect, plain: Positions | None = None
    ) -> None:
        """Split `data`. A quote at one of the `plain` offsets is an ordinary character."""
        ended = data if data[-1:] == b"\n" else bytes(data) + b"\n"
        self._data = buffer = np.frombuffer(ended, np.uint8)
        self._quote = dialect.quote_byte
        spans = quoted_spans(buffer, dialect, complete=True)
        if plain is not None:
            spans = spans[~np.isin(spans[:, 0], plain)]
        self.opens, self.closes, _ = spans.T
        size = len(buffer)
        separators = (dialect.separators * 2)[:2] or b"\n\n"
        lines = fields.count_bytes(buffer, size, *b"\r\n")
        self._extents = np.empty(
            (lines + fields.count_bytes(buffer, size, *separators), 2), np.int32
        )
        bounds, offsets = np.empty((2, lines + 1), np.int64)
        blank, misquoted = np.zeros((2, lines), np.uint8)
        records = fields.split_records(
            buffer,
            size,
            byte_roles(dialect),
            separators[0],
            separators[1],
            self._quote,
            spans,
            len(spans),
            self._extents,
            bounds,
            offsets,
            blank,
            misquoted,
        )
        offsets[records] = len(data)
        self._bounds = bounds[: records + 1]
        self.offsets: Positions = offsets[: records + 1]
        """Start of each record, followed by the end of the data."""
        self.widths: Positions = np.diff(self._bounds)
        self.misquoted: Mask = misquoted[:records].view(bool)
        self.blank: Mask = blank[:records].view(bool)
        """Mask of the records without a value in any field."""

    def __len__(self) -> int:
        return len(self.widths)

    def filled_counts(self) -> Positions:
        """Return how many of each record's fields are not empty."""
        filled = np.concatenate([[0], np.cumsum(self._extents[: self._bounds[-1], 1] > 0)])
        return np.diff(filled[self._bounds])

    def numeral_counts(self) -> Positions:
        """Return how many of each record's fields begin or end with a digit."""
        starts, lengths = self._extents[: self._bounds[-1]].T
        starts = np.maximum(starts, ~starts)
        first, last = (self._data.take(p, mode="clip") - 48 for p in (starts, starts + lengths - 1))
        is_numeral = (np.minimum(first, last) < 10) & (lengths > 0)
        return np.diff(np.concatenate([[0], np.cumsum(is_numeral)])[self._bounds])

    def first_lengths(self, records: Positions) -> Positions:
        """Return the byte length of the first field of each of these records. None may be blank."""
        return np.asarray(self._extents[self._bounds[records], 1], np.int64)

    def starts_drawn(self) -> Mask:
        """Return which records start with two dashes or equals signs, as a ruler does."""
        starts = self.offsets[:-1]
        first = self._data[starts]
        is_drawn: Mask = (first == ord("-")) | (first == ord("="))
        if is_drawn.any():
            is_drawn &= self._data.take(starts + 1, mode="clip") == first
        return is_drawn

    def having(self, mark: str) -> Positions:
        """Return the records that have this ASCII character."""
        return np.searchsorted(self.offsets, np.flatnonzero(self._data == ord(mark)), "right") - 1

    def short_quoted(self, records: Positions, width: int) -> Mask | None:
        """Return, by column, which of these records' values are quoted and may spell NULL.

        Return None if there is no such value.
        """
        lengths, first = self.closes - self.opens - 2, self._data[self.opens + 1]
        is_word = (lengths <= _LONGEST_NULL) & np.isin(first, _NULL_INITIALS)
        opens = self.opens[(lengths == 0) | is_word]
        if not len(opens):
            return None
        starts = self._extents[: self._bounds[-1], 0]
        quoted = np.searchsorted(np.maximum(starts, ~starts), opens)
        owners = np.searchsorted(self._bounds, quoted, "right") - 1
        rows = np.full(len(self), -1)
        rows[records] = np.arange(len(records))
        is_kept = rows[owners] >= 0
        mask = np.zeros((width, len(records)), bool)
        mask[(quoted - self._bounds[owners])[is_kept], rows[owners][is_kept]] = True
        return mask

    def is_trimmed(self, records: Positions, blanks: bytes, position: int) -> bool:
        """Return whether these records have an unquoted value there that lay between blanks."""
        records = records[self.widths[records] > position]
        starts, lengths = self._extents[self._bounds[records] + position].T
        is_bare = (starts >= 0) & (lengths > 0)
        edges = np.concatenate([starts[is_bare] - 1, (starts + lengths)[is_bare]])
        return bool(np.isin(self._data[edges], list(blanks)).any())

    def columns(self, records: Positions, positions: Sequence[int]) -> pa.Array:
        """Return these columns of these records, concatenated. A field that is absent is empty."""
        wanted = np.array(positions, np.int64)
        offsets = np.empty(len(records) * len(wanted) + 1, np.int32)
        table = (self._extents, self._bounds, records, len(records), wanted, len(wanted), offsets)
        fields.measure_columns(*table)
        text = np.empty(offsets[-1], np.uint8)
        fields.copy_columns(self._data, len(self._data), self._quote, *table, text)
        return strings(offsets, text)

    def cells(self, record: int) -> list[str]:
        """Return the values of one record's fields."""
        values = self.columns(np.array([record]), range(self.widths[record]))
        return values.to_pylist()  # type: ignore[no-any-return]

    def raw(self, record: int) -> str:
        """Return a record's text as it is in the file, without its line end."""
        data = self._data[self.offsets[record] : self.offsets[record + 1]]
        return data.tobytes().decode().rstrip("\r\n")

    def lines_before(self, records: Positions) -> Positions:
        """Return how many lines of the data precede each of these records, which must ascend."""
        return lines_before(self._data, self.offsets[records])
