"""Counting and conversion of values whose format gives their type.

No option about spelling, such as --decimal-mark, has any say here.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from tablehaul.columnar.arrays import scalar, to_numpy, with_nulls
from tablehaul.columnar.cells import CellType
from tablehaul.columnar.column_types import ARROW_TYPES, INTEGER_TYPES, column_type_for
from tablehaul.columnar.decimals import DECIMAL, from_fixed, most_digits
from tablehaul.columnar.intervals import from_clock_texts, from_microseconds
from tablehaul.columnar.texts import are_within, as_texts, has_date
from tablehaul.infer.candidates import Candidates
from tablehaul.infer.column import Column
from tablehaul.infer.type_counts import NUMBER_KINDS, Guess, TypeCounts, TypedCounts

# The days since 1970 that PostgreSQL's timestamps reach.
_POSTGRES_DAYS = range(-2_440_588, 106_751_991)
# The text of a typed value has one fixed form, which is this spelling for each type.
_FIXED_SPELLINGS = {
    **dict.fromkeys((*INTEGER_TYPES, "numeric", "double precision"), "point"),
    **dict.fromkeys(("date", "timestamp", "timestamptz"), "ymd-"),
    **dict.fromkeys(("boolean", "time"), ""),
}
_SHORT_DECIMAL_DIGITS = 18

ReadColumn = tuple[pa.Array | None, TypeCounts]
"""Values and counts. The values are None on a misfit, and may be None without `convert`."""


def read_typed(
    values: pa.Array, column: Column, *, convert: bool, example: str | None = None
) -> ReadColumn:
    """Return the values in the column's type, and their counts. `example` is the first's text."""
    counts, target, wanted = TypeCounts(), column.type.name, column.hints.wanted
    if values.type == pa.float64() and (wanted or column.hints.expected) in ("bigint", "numeric"):
        # Among exact numbers, NaN can only mean that a value is missing.
        is_nan = np.isnan(to_numpy(values, float)) & to_numpy(values.is_valid(), bool)
        if is_nan.any():
            values, counts.markers["NaN"] = with_nulls(values, is_nan), int(is_nan.sum())
    if values.null_count == len(values):
        return pa.nulls(len(values), ARROW_TYPES[target]), counts
    own = in_own_type(values)
    counts.typed = _count(values, own, example)
    if wanted and wanted != "text":
        counts.typed.misfits = _first_misfit(
            values, lambda some: _convert(in_own_type(some), wanted)
        )
    if not convert:
        return None, counts
    if own is not None and own.type == ARROW_TYPES[target]:
        return own, counts
    converted = as_texts(values) if target == "text" else _convert(own, target)
    if converted is not None and target == "numeric":
        counts.typed.digits = most_digits(converted)
    return converted, counts


def read_typed_cells(
    texts: pa.Array, cell_type: CellType, column: Column, *, convert: bool
) -> ReadColumn:
    """Read the texts of cells that all have this type, as `read_typed` reads values."""
    if cell_type == CellType.NUMBER:
        return read_number_cells([texts], [column], convert=convert)[0]
    if cell_type == CellType.INTERVAL:
        values = from_clock_texts(texts)
    elif cell_type == CellType.JSONB:
        values = pa.ExtensionArray.from_storage(pa.json_(), texts)
    elif cell_type == CellType.TEXT:
        values = texts
    else:
        values = _parse(texts, cell_type.name.lower())
    return read_typed(values, column, convert=convert)


def read_number_cells(
    texts: Sequence[pa.Array], columns: Sequence[Column], *, convert: bool
) -> list[ReadColumn]:
    """Read the texts of equally long columns, each of which has numbers and else only nulls."""
    rows = len(texts[0])
    candidates = _candidates(texts[0] if len(texts) == 1 else pa.concat_arrays(texts), len(texts))
    found = candidates.counts()
    kinds = list(map(_number_kind, found))
    if len(set(kinds)) > 1:
        pairs = zip(texts, columns, strict=True)
        return [read_number_cells([own], [column], convert=convert)[0] for own, column in pairs]
    if not (kind := kinds[0]):
        return [(None, _beyond_numeric(own)) for own in found]
    values = candidates.convert("bigint" if kind == "bigint" else "numeric", "point")
    assert values is not None
    read = []
    for index, (column, own) in enumerate(zip(columns, found, strict=True)):
        numbers, example = values.slice(index * rows, rows), own.examples[0]
        converted, counts = read_typed(numbers, column, convert=convert, example=example)
        counts.typed.kinds, counts.typed.examples = {kind: own.present}, {kind: example}
        read.append((converted, counts))
    return read


def _number_kind(found: TypeCounts) -> str | None:
    fits = found.complete_fits()
    return next((kind for kind in NUMBER_KINDS if Guess(kind, "point") in fits), None)


def _beyond_numeric(found: TypeCounts) -> TypeCounts:
    """Count numbers as text, since an exponent takes one beyond what PostgreSQL holds."""
    misfits = found.examples_outside(Guess("numeric", "point"))
    typed = TypedCounts({"text": found.present}, {"text": misfits[0]}, misfits=misfits)
    return TypeCounts(typed=typed)


def _count(values: pa.Array, own: pa.Array | None, example: str | None) -> TypedCounts:
    """Count values that are not all null, given what `in_own_type` made of them."""
    if example is None:
        first = int(np.argmax(to_numpy(values.is_valid(), bool)))
        example = as_texts(values.slice(first, 1))[0].as_py()[:100]
    kind = "text" if own is None else column_type_for(own.type)
    assert kind
    if kind == "numeric" and values.type == pa.uint64():
        kind = "whole"
    counts = TypedCounts({kind: len(values) - values.null_count}, {kind: example})
    if own is None:
        counts.misfits = _first_misfit(values, in_own_type)
    elif kind == "bigint":
        numbers = to_numpy(own.drop_null(), np.int64)
        counts.digits = len(str(max(int(numbers.max()), -int(numbers.min())))), 0
    elif own.type == DECIMAL:
        counts.digits = most_digits(own)
    elif kind == "double precision":
        counts.has_non_finite = not np.isfinite(to_numpy(own.drop_null(), float)).all()
    return counts


def in_own_type(values: pa.Array) -> pa.Array | None:
    """Return the values in PostgreSQL's type for them, or None if that cannot hold them all."""
    kind = values.type
    if pa.types.is_decimal128(kind) and kind.precision <= _SHORT_DECIMAL_DIGITS:
        return from_fixed(values)
    if pa.types.is_decimal(kind):
        return _parse(as_texts(values), "numeric")
    if has_date(kind) and not are_within(values, _POSTGRES_DAYS):
        return None
    if pa.types.is_duration(kind):
        microseconds = _cast(values, pa.duration("us"))
        return None if microseconds is None else from_microseconds(microseconds)
    name = column_type_for(kind)
    assert name
    own = _cast(values, ARROW_TYPES[name])
    return _parse(as_texts(values), "numeric") if own is None and name == "bigint" else own


def _convert(own: pa.Array | None, type_name: str) -> pa.Array | None:
    """Return what `in_own_type` gave as this column type, or None if a value would change."""
    if own is None or own.type == ARROW_TYPES[type_name]:
        return own
    own_name = column_type_for(own.type)
    if (own_name, type_name) == ("time", "interval"):
        return from_microseconds(own)
    is_number = own_name in ("bigint", "double precision")
    if (is_number and type_name in INTEGER_TYPES) or (own_name, type_name) == ("date", "timestamp"):
        return _cast(own, ARROW_TYPES[type_name])
    return _parse(as_texts(own), type_name) if type_name in _FIXED_SPELLINGS else None


def _cast(values: pa.Array, arrow_type: pa.DataType) -> pa.Array | None:
    try:
        return values if values.type == arrow_type else values.cast(arrow_type)
    except pa.ArrowInvalid:
        return None


def _candidates(texts: pa.Array, columns: int = 1) -> Candidates:
    return Candidates(texts.fill_null(scalar("")), columns, allow_padding=True, first_year=None)


def _parse(texts: pa.Array, type_name: str) -> pa.Array | None:
    """Read texts of the fixed form, or return None if one is not of this type."""
    values = _candidates(texts).convert(type_name, _FIXED_SPELLINGS[type_name])
    # Candidates would take a NaN for a missing value.
    return values if values is not None and values.null_count == texts.null_count else None


def _first_misfit(values: pa.Array, convert: Callable[[pa.Array], pa.Array | None]) -> list[str]:
    """Return, as a list of one, the first value that does not convert, if there is any."""
    if convert(values) is not None:
        return []
    while len(values) > 1:
        first_half = values.slice(0, len(values) // 2)
        values = first_half if convert(first_half) is None else values.slice(len(first_half))
    return [as_texts(values)[0].as_py()[:100]]
