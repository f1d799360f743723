"""SQLite's rows as Arrow columns. Any value may be of any storage class, whatever its column."""

from collections import defaultdict
from itertools import chain, compress
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tablehaul.columnar.arrays import Array, from_numpy, from_texts, strings, to_numpy
from tablehaul.columnar.cells import CellType, cells_of
from tablehaul.columnar.texts import as_texts
from tablehaul.formats.spool.arrow_json import float_texts

_CLASSES = {NoneType: "null", int: "integer", float: "real", bytearray: "text", bytes: "blob"}
_CODES = {kind: code for code, kind in enumerate(_CLASSES)}
# SQLite has no type for dates, so they are kept in text columns.
_MAY_BE_DATE = r"^(\d{1,4}(-\d\d?-|/\d\d?/|\.\d\d?\.)\d|\n?$)".replace(r"\d", r"\p{Nd}")
_BOOLEANS = from_texts(["false", "true"])


class Column(NamedTuple):
    name: str
    declared: str | None
    stored: frozenset[str]
    """Storage classes of its values, whatever the declared type."""

    @property
    def is_typed(self) -> bool:
        """Whether its values are of one Arrow type. Otherwise they are cells."""
        stored = self.stored - {"null"}
        if stored == {"integer"}:
            return self.declared not in ("boolean", "numeric")
        return stored == {"blob"} or (stored == {"real"} and self.declared == "double precision")


def batch_of(rows: list[Any], columns: list[Column]) -> pa.RecordBatch:
    """Return rows whose texts are bytearrays. Raise `ArrowInvalid` if one is not UTF-8."""
    values, count, width = list(chain.from_iterable(rows)), len(rows), len(columns)
    # Columns of one kind are converted together, since those of a wide table are short.
    alike, arrays = defaultdict(list), dict[int, pa.Array]()
    for position, column in enumerate(columns):
        alike[column._replace(name="")].append(position)
    for kind, positions in alike.items():
        array = _array(list(chain.from_iterable(values[n::width] for n in positions)), kind)
        arrays |= {n: array.slice(place * count, count) for place, n in enumerate(positions)}
    return pa.RecordBatch.from_arrays([arrays[n] for n in range(width)], [c.name for c in columns])


def _array(values: list[Any], column: Column) -> pa.Array:
    """Convert the values of each storage class together, and put them back in order."""
    if len(column.stored) == 1:
        return _of_class(values, next(iter(column.stored)), column)
    codes = np.frombuffer(bytes(map(_CODES.__getitem__, map(type, values))), np.uint8)
    pieces, order, done = [], np.zeros(len(values), np.int64), 0
    for code, stored in enumerate(_CLASSES.values()):
        if stored in column.stored - {"null"}:
            own = list(compress(values, (is_own := codes == code).tobytes()))
            pieces.append(_of_class(own, stored, column))
            order[is_own] = np.arange(done, done := done + len(own))
    return pa.concat_arrays(pieces).take(from_numpy(order, valid=codes != _CODES[NoneType]))


def _of_class(values: list[Any], stored: str, column: Column) -> pa.Array:
    if stored == "null":
        return _cells(CellType.EMPTY, from_texts([""] * len(values)))
    if stored in ("integer", "real"):
        numbers = np.fromiter(values, np.int64 if stored == "integer" else float, len(values))
        return from_numpy(numbers) if column.is_typed else _number_cells(numbers, column)
    offsets = np.zeros(len(values) + 1, np.int32)
    np.cumsum(np.fromiter(map(len, values), np.int32, len(values)), out=offsets[1:])
    texts = strings(offsets, b"".join(values))
    if stored == "blob":
        blobs = texts.view(pa.binary())
        return blobs if column.is_typed else _cells(CellType.TEXT, as_texts(blobs))
    texts.validate(full=True)
    if column.declared != "text":
        return _cells(CellType.STRING, texts)
    may_be_date = to_numpy(pc.match_substring_regex(texts, _MAY_BE_DATE), bool)
    return _cells(np.where(may_be_date, CellType.STRING, CellType.TEXT), texts)


def _number_cells(numbers: Array, column: Column) -> pa.Array:
    is_real = numbers.dtype == float
    texts = float_texts(numbers) if is_real else from_numpy(numbers).cast(pa.string())
    cell_types = np.where(np.isfinite(numbers), CellType.NUMBER, CellType.STRING)
    if column.declared == "boolean":
        is_boolean = (numbers == 0) | (numbers == 1)
        cell_types[is_boolean] = CellType.BOOLEAN
        words = _BOOLEANS.take(from_numpy(numbers[is_boolean].astype(np.int8)))
        texts = pc.replace_with_mask(texts, from_numpy(is_boolean), words)
    return _cells(cell_types, texts)


def _cells(cell_types: Array | CellType, texts: pa.Array) -> pa.Array:
    return cells_of(np.full(len(texts), cell_types, np.uint8), texts)
