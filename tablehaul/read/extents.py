"""How many NULLs a column holds, and between which bounds its values lie."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tablehaul.read.arrays import Array, from_numpy, string_parts, to_numpy
from tablehaul.read.decimals import DECIMAL, as_strings, parts_of

# Up to this exponent, a double is within a few units in its last place of a 64-bit decimal.
_SAFE_SCALE = 200
_TOLERANCE = 1e-12
_PLAIN_EXPONENT = 30


@dataclass(frozen=True)
class Extent:
    nulls: int = 0
    bounds: tuple[Any, Any] | None = None
    """Lengths for text, and Arrow's integers for dates and times."""

    @classmethod
    def of(cls, values: pa.Array) -> Self:
        if values.null_count == len(values) or values.type == pa.json_():
            return cls(values.null_count)
        if values.type == DECIMAL:
            return cls(values.null_count, _decimal_bounds(values.drop_null()))
        if values.type == pa.string():
            offsets, data = string_parts(values)
            is_ascii = data[offsets[0] :].max(initial=0) < 128
            values = pc.binary_length(values) if is_ascii else pc.utf8_length(values)
        elif pa.types.is_temporal(values.type):
            values = values.view(pa.int32() if values.type.bit_width == 32 else pa.int64())
        found = pc.min_max(values).as_py()
        return cls(values.null_count, (found["min"], found["max"]))

    def __add__(self, other: "Extent") -> "Extent":
        ends = [*(self.bounds or ()), *(other.bounds or ())]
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
