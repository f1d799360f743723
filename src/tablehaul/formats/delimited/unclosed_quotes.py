"""Quotes that were left open by mistake, and so take in the records that follow them."""

import numpy as np

from tablehaul.formats.delimited.dialect import Dialect, Positions
from tablehaul.formats.delimited.tokens import Tokens

_LEAST_LINES = 3
_SHARE = 0.9
_WARNINGS_TRIED = 3


def tokenize(data: memoryview, dialect: Dialect, width: int) -> Tokens:
    """If such a quote spoils its record, only its own line is malformed, and the rest are read."""
    tokens = Tokens(data, dialect)
    if not len(tokens.opens) or dialect.delimiter in ("", " "):
        return tokens
    plain = []
    for record in np.flatnonzero((tokens.widths != width) & ~tokens.blank).tolist():
        if _holds_records(tokens.raw(record), dialect, width):
            first, last = np.searchsorted(tokens.opens, tokens.offsets[record : record + 2])
            plain.append(
                tokens.opens[first + np.argmax((tokens.closes - tokens.opens)[first:last])]
            )
    return Tokens(data, dialect, np.array(plain)) if plain else tokens


def find_doubtful_record(
    tokens: Tokens, good: Positions, dialect: Dialect, width: int
) -> int | None:
    """A well-formed record that looks the same. It is valid CSV, so it only gets a warning."""
    if not len(tokens.opens) or dialect.delimiter in ("", " "):
        return None
    sizes = np.diff(tokens.offsets)[good]
    longest = (
        good[np.argpartition(-sizes, min(_WARNINGS_TRIED, len(good)) - 1)[:_WARNINGS_TRIED]]
        if len(good)
        else good
    )
    return next(
        (int(r) for r in sorted(longest) if _holds_records(tokens.raw(r), dialect, width, 1)), None
    )


def _holds_records(raw: str, dialect: Dialect, width: int, share: float = _SHARE) -> bool:
    if "\n" not in raw and "\r" not in raw:
        return False
    lines = [line for line in raw.encode().splitlines() if line]
    whole = sum(line.count(dialect.separators) == width - 1 for line in lines)
    return width > 1 and len(lines) >= _LEAST_LINES and whole >= share * len(lines)
