"""The delimiter and quote of delimited text, and where they apply.

A value is quoted if it starts with the quote and its closing quote is followed by a separator or a
line end, blanks aside. Any other quote is an ordinary character, so `5" nail` opens nothing.
"""

import re
from functools import cache

import numpy as np
from numpy.typing import NDArray

from tablehaul.kernels import fields
from tablehaul.kernels.types import Bytes, Int32s
from tablehaul.records.base import Record

Mask = NDArray[np.bool_]
Positions = NDArray[np.int64]

SEPARATOR_STAND_IN, _QUOTE_STAND_IN, _ESCAPED_SEPARATOR_STAND_IN = "\x1f", "\x1e", "\x1d"
MISFIT_MARK = "\x1e"
"""Precedes a line that does not fit fixed widths. In the copy, both follow a line that does fit,
so that the layout takes it for a record, and not for a header or a note."""


class Dialect(Record):
    delimiter: str
    """A space stands for any run of spaces and tabs. An empty delimiter means a single column."""
    quote: str
    escaped: tuple[str, ...] = ()
    """What a backslash escapes: the quote, the separator, and with either perhaps itself."""
    widths: tuple[int, ...] = ()
    """The columns of fixed-width text. Blanks lie between them if the delimiter is a space."""

    @property
    def is_split_at_blanks(self) -> bool:
        return self.delimiter == " " and not self.widths

    @property
    def escapable(self) -> tuple[str, ...]:
        """The quote and the separator, if the file has them. A blank is never escaped."""
        return tuple(mark for mark in (self.quote, self.delimiter) if mark not in ("", " ", "\\"))

    def escape_pattern(self, *others: str) -> bytes:
        """Return a regex for a backslash before an escapable mark, or before one of `others`."""
        marks = (re.escape(mark.encode()) for mark in (*self.escapable, *others))
        return rb"\\(?:%b)" % b"|".join(marks)

    @property
    def escape_stand_ins(self) -> dict[str, str]:
        """The character that stands for each escaped mark in a rewritten copy."""
        marks = {self.quote: _QUOTE_STAND_IN, self.delimiter: _ESCAPED_SEPARATOR_STAND_IN}
        return {mark: stand_in for mark, stand_in in marks.items() if mark in self.escaped}

    @property
    def stand_ins(self) -> dict[str, str]:
        """The text that each stand-in character of a rewritten copy replaces."""
        if self.widths:
            return {SEPARATOR_STAND_IN: "", MISFIT_MARK: ""}
        long = {SEPARATOR_STAND_IN: self.delimiter} if len(self.delimiter) > 1 else {}
        return long | {stand_in: mark for mark, stand_in in self.escape_stand_ins.items()}

    def restore(self, text: str) -> str:
        """Return text from a rewritten copy without its stand-ins."""
        return text.translate(str.maketrans(self.stand_ins))

    @property
    def separators(self) -> bytes:
        """The bytes that separate fields."""
        if len(self.delimiter) > 1 or self.widths:
            return SEPARATOR_STAND_IN.encode()
        return b" \t" if self.delimiter == " " else self.delimiter.encode()

    @property
    def blanks(self) -> bytes:
        """The bytes that are trimmed from around a value."""
        return bytes(blank for blank in b" \t" if blank not in self.separators)

    @property
    def quote_byte(self) -> int:
        """The quote's byte value, or -1 if values are not quoted."""
        return ord(self.quote) if self.quote else -1

    @property
    def delimiter_name(self) -> str:
        """The delimiter as messages spell it."""
        names = {"\t": "tab", " ": "space", "": "none"}
        return names.get(self.delimiter, f'"{self.delimiter}"')


class Opening(Record):
    """Where a file's rows begin, and how they are split."""

    offset: int
    line: int
    dialect: Dialect
    why_delimiter: str


@cache
def byte_roles(dialect: Dialect) -> Bytes:
    """Return the kernels' table of each byte's role: blank, separator, line end or none."""
    roles = np.zeros(256, np.uint8)
    roles[list(dialect.blanks)] = fields.BLANK
    roles[list(dialect.separators)] = fields.SEPARATOR
    roles[[fields.CR, fields.LF]] = fields.LINE_END
    return roles


def quoted_spans(data: Bytes, dialect: Dialect, *, complete: bool) -> Int32s:
    """Return a row for each quoted value, with its start and the offset past its closing quote.

    `data` starts at a record and ends with a line end. If it is not `complete`, a quote that is
    still open reaches to its end.
    """
    quote = dialect.quote_byte
    quotes = fields.count_bytes(data, len(data), quote, quote) if dialect.quote else 0
    spans = np.empty(((quotes + 1) // 2, fields.SPAN_SIZE), np.int32)
    if not quotes:
        return spans
    return spans[: fields.find_quoted(data, len(data), byte_roles(dialect), quote, complete, spans)]


def lines_before(data: Bytes, offsets: Positions) -> Positions:
    """Return how many LFs, CRLFs and lone CRs precede each of these ascending offsets."""
    lines = np.empty_like(offsets)
    fields.count_lines(data, offsets, len(offsets), lines)
    return lines
