"""How many NULLs a column holds, and between which bounds its values lie."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tablehaul.columnar.arrays import Array, from_numpy, runs_of, string_parts, to_numpy, validity
from tablehaul.columnar.decimals import DECIMAL, as_strings, parts_of

# Up to this exponent, a double is within a few units in its last place of a 64-bit decimal.
_SAFE_SCALE = 200
_TOLERANCE = 1e-12
_PLAIN_EXPONENT = 30


@dataclass(frozen=True)
class Extent:
    nulls: int = 0
    bounds: tuple[Any, Any] | None = None
    """Lengths for text, and Arrow's integers for dates and times."""

    def __add__(self, other: "Extent") -> "Extent":
        ends = (self.bounds or ()) + (other.bounds or ())
        return Extent(self.nulls + other.nulls, (min(ends), max(ends)) if ends else None)

    def spelled(self, kind: pa.DataType) -> tuple[str, str] | None:
        if not self.bounds:
            return None
        if pa.types.is_temporal(kind):
            values = from_numpy(np.array(self.bounds, f"int{kind.bit_width}"), kind)
            low, high = (text.replace(".000000", "") for text in values.cast("string").to_pylist())
        else:
            low, high = map(spelled_number, self.bounds)
        return low, high


def extents_of(batch: pa.RecordBatch) -> list[Extent]:
    return [extent for run in runs_of(batch) for extent in _extents(*run)]


def _extents(values: pa.Array, columns: int) -> list[Extent]:
    """Of equally long columns, end to end."""
    rows, valid = len(values) // columns, validity(values)
    present = True if valid is None else valid.reshape(columns, rows)
    nulls = [0] * columns if valid is None else (rows - np.sum(present, axis=1)).tolist()
    bounds: Iterable[tuple[Any, Any] | None]
    if values.null_count == len(values) or values.type == pa.json_():
        bounds = [None] * columns
    elif values.type == DECIMAL:
        parts = (values.slice(n * rows, rows).drop_null() for n in range(columns))
        bounds = (_decimal_bounds(part) if len(part) else None for part in parts)
    else:
        numbers = _comparable(values).reshape(columns, rows)
        if valid is not None:
            firsts = numbers[np.arange(columns), np.argmax(present, axis=1)]
            numbers = np.where(present, numbers, firsts[:, None])
        bounds = zip(numbers.min(axis=1).tolist(), numbers.max(axis=1).tolist(), strict=True)
    return [Extent(n, ends if n < rows else None) for n, ends in zip(nulls, bounds, strict=True)]


def _comparable(values: pa.Array) -> Array:
    kind = values.type
    if kind == pa.string():
        offsets, data = string_parts(values)
        is_ascii = data[offsets[0] :].max(initial=0) < 128
        return np.diff(offsets) if is_ascii else to_numpy(pc.utf8_length(values), np.int32)
    if kind == pa.bool_():
        return to_numpy(values, bool)
    return to_numpy(values, float if kind == pa.float64() else f"i{kind.byte_width}")


def spelled_number(value: object) -> str:
    plain = isinstance(value, Decimal) and abs(value.adjusted()) < _PLAIN_EXPONENT
    return (f"{value:f}" if plain else str(value)).lower()


def _decimal_bounds(values: pa.Array) -> tuple[Decimal, Decimal]:
    """Doubles find the few values that can be a bound, and those are then compared exactly."""
    parts = parts_of(values)
    has_long = parts.long_digits.null_count < len(values)
    least, most = int(parts.scale.min()), int(parts.scale.max())
    if least == most and not has_long and not parts.negative.any():
        low, high = parts.digits.min(), parts.digits.max()
        return Decimal(f"{low}e{-most}"), Decimal(f"{high}e{-most}")
    sizes = parts.digits.astype(float)
    if has_long:
        sizes += to_numpy(parts.long_digits.fill_null("0").cast(pa.float64()), float)
    if max(-least, most) <= _SAFE_SCALE and sizes.max() < 1e100:
        if least != most:
            sizes *= (10.0 ** -np.arange(least, most + 1))[parts.scale - least]
        sizes = np.where(parts.negative, -sizes, sizes)
        candidates = []
        for end in (sizes.argmin(), sizes.argmax()):
            near: Array = np.flatnonzero(abs(sizes - sizes[end]) <= abs(sizes[end]) * _TOLERANCE)
            if not has_long:
                # A column may be mostly zeros.
                same = parts.digits[near] == parts.digits[end]
                near = np.append(near[~(same & (parts.scale[near] == parts.scale[end]))], end)
            candidates.append(near)
        values = values.take(from_numpy(np.concatenate(candidates)))
    exact = list(map(Decimal, as_strings(values).unique().to_pylist()))
    return min(exact), max(exact)
