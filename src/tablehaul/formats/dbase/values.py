"""The columns of a dBase table, from the bytes of their fields.

A value that is not of its field's type becomes a string, and so is never lost.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tablehaul.columnar.arrays import Array, from_numpy, strings, to_numpy
from tablehaul.columnar.cells import EMPTY_CELL, Cell, CellType, cells_of, from_cells

_PLAIN_NUMBER = r"^-?(0|[1-9]\d*)(\.\d+)?$"
_NUMBER = re.compile(r"(?:\+|(-))?(?=\.?\d)0*(\d*)(?:(\.\d+)|\.)?([eE][-+]?\d+)?", re.ASCII)
_BOOLEANS = dict.fromkeys("TtYy1", "true") | dict.fromkeys("FfNn0", "false")
_JULIAN_DAY_OF_1970 = 2_440_588
_MILLISECONDS_A_DAY = 86_400_000


def trimmed(field: Array) -> pa.Array:
    """Return a field's bytes, given a row for each record, without the padding at their end."""
    is_filled = (field != ord(" ")) & (field != 0)
    is_kept = np.logical_or.accumulate(is_filled[:, ::-1], axis=1)[:, ::-1]
    offsets = np.zeros(len(field) + 1, np.int32)
    np.cumsum(is_kept.sum(axis=1), out=offsets[1:])
    return strings(offsets, field[is_kept]).view(pa.binary())


def _ascii(field: Array) -> pa.Array:
    """Return a field's values as trimmed text, in which any other byte than ASCII's is a ?."""
    texts = trimmed(np.where(field < 0x80, field, np.uint8(ord("?")))).view(pa.string())
    return pc.ascii_ltrim(texts, " \0")


def _parsed(texts: pa.Array, parse: Callable[[str], Cell | None]) -> pa.Array:
    """Return cells, parsing each distinct text once."""
    coded = texts.dictionary_encode()
    cells = [
        (parse(text) or (CellType.STRING, text.replace("\0", "?"))) if text else EMPTY_CELL
        for text in coded.dictionary.to_pylist()
    ]
    return from_cells([cell[0] for cell in cells], [cell[1] for cell in cells]).take(coded.indices)


def numbers(field: Array) -> pa.Array:
    texts = _ascii(field)
    is_plain = to_numpy(pc.match_substring_regex(texts, _PLAIN_NUMBER), bool)
    if to_numpy(pc.match_substring_regex(texts, r"[^*]"), bool)[~is_plain].any():
        return _parsed(texts, _number)
    return cells_of(is_plain * np.uint8(CellType.NUMBER), texts)


def count_asterisks(field: Array) -> int:
    """Return how many numbers are only asterisks: dBase's mark for too long, and GDAL's NULL."""
    is_asterisk = field == ord("*")
    is_only = (is_asterisk | (field == ord(" ")) | (field == 0)).all(axis=1)
    return int((is_only & is_asterisk.any(axis=1)).sum())


def _number(text: str) -> Cell | None:
    if found := _NUMBER.fullmatch(text):
        sign, whole, fraction, exponent = found.groups("")
        return CellType.NUMBER, f"{sign}{whole or 0}{fraction}{exponent}"
    return None if text.strip("*") else EMPTY_CELL


def dates(field: Array) -> pa.Array:
    return _parsed(_ascii(field), _date)


def _date(text: str) -> Cell | None:
    if not text.strip("0 "):
        return EMPTY_CELL
    with suppress(ValueError):
        if len(text) == 8 and text.isdigit():
            return CellType.DATE, str(date.fromisoformat(text))
    return CellType.TEXT, text.replace("\0", "?")


def booleans(field: Array) -> pa.Array:
    return _parsed(_ascii(field), _boolean)


def _boolean(text: str) -> Cell | None:
    if text in _BOOLEANS:
        return CellType.BOOLEAN, _BOOLEANS[text]
    return EMPTY_CELL if text == "?" else None


def _words(field: Array, dtype: str) -> Array:
    return np.ascontiguousarray(field).view(dtype).ravel()


def integers(field: Array) -> pa.Array:
    return from_numpy(_words(field, "<i4"))


def doubles(field: Array) -> pa.Array:
    return from_numpy(_words(field, "<f8"))


def currencies(field: Array) -> pa.Array:
    """Return amounts, which are stored in ten-thousandths."""
    return from_numpy(_words(field, "<i8")).cast(pa.decimal128(19)).view(pa.decimal128(19, 4))


def timestamps(field: Array) -> pa.Array:
    """Return timestamps, which are stored as a Julian day and milliseconds."""
    days, milliseconds = _words(field, "<i4").astype(np.int64).reshape(-1, 2).T
    values = (days - _JULIAN_DAY_OF_1970) * _MILLISECONDS_A_DAY + milliseconds
    return from_numpy(values, pa.timestamp("ms"), (days != 0) & (field != ord(" ")).any(axis=1))
