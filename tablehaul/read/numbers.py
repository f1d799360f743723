"""Read numbers exactly, under each way of writing them."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tablehaul.read.arrays import Array, from_numpy, string_parts, strings, to_numpy
from tablehaul.read.decimals import decimals
from tablehaul.read.shapes import ZERO, Shapes

# For each style: the mark before the decimals, and those that may stand between thousands.
STYLES = {
    "plain": ("", ""),
    "point": (".", ",'’ \u00a0\u202f"),
    "comma": (",", ".'’ \u00a0\u202f"),
}
# PostgreSQL's limits for numeric.
_MAX_WHOLE_DIGITS = 131_072
_MAX_SCALE = 16_383
_UINT64_DIGITS = 19
# +14155550123 is a telephone number, and would lose its sign.
_TELEPHONE_DIGITS = 8


def _pattern(mark: str, groupers: str) -> re.Pattern[str]:
    grouped = rf"0{{1,3}}(?P<grouper>[{groupers}])000(?:(?P=grouper)000)*|" if groupers else ""
    fraction = rf"(?:[{mark}](?P<fraction>0*))?" if mark else "(?P<fraction>)"
    exponent = r"(?:[eE](?P<exponent_sign>[-+]?)(?P<exponent>0{1,6}))?"
    return re.compile(rf" *(?P<sign>[-+−]?)(?P<whole>{grouped}0*){fraction}{exponent} *")


_PATTERNS = {style: _pattern(*marks) for style, marks in STYLES.items()}


class Form(NamedTuple):
    """What a shape says about its number."""

    negative: bool = False
    first_digit: int = 0
    whole: int = 0
    scale: int = 0
    exponent_digits: int = 0
    exponent_sign: int = 0
    integer: bool = False
    grouped: bool = False
    telephone: bool = False


@lru_cache(maxsize=1 << 14)
def form_of(shape: str, style: str) -> Form | None:
    found = _PATTERNS[style].fullmatch(shape)
    if not found or not (found["whole"] or found["fraction"]):
        return None
    whole = found["whole"].count("0")
    integer = not shape[found.end("whole") :].strip()
    return Form(
        negative=found["sign"] in ("-", "−"),
        first_digit=len(shape[: shape.index("0")].encode()),
        whole=whole,
        scale=len(found["fraction"] or ""),
        exponent_digits=len(found["exponent"] or ""),
        exponent_sign=-1 if found["exponent_sign"] == "-" else 1,
        integer=integer,
        grouped=whole < len(found["whole"]),
        telephone=integer and found["sign"] == "+" and whole >= _TELEPHONE_DIGITS,
    )


@dataclass
class Numbers:
    """A column's values under one style. Each is digits * 10^-scale."""

    shapes: Shapes
    forms: tuple[Form | None, ...]
    allow_padding: bool

    def _spread(self, attribute: str, dtype: type = bool) -> Array:
        return self.shapes.spread(
            [getattr(form or Form(), attribute) for form in self.forms], dtype
        )

    @cached_property
    def _written(self) -> Array:
        return self.shapes.spread([form is not None for form in self.forms])

    @cached_property
    def _digit_count(self) -> Array:
        return self.shapes.spread([f.whole + f.scale if f else 0 for f in self.forms], np.int32)

    @cached_property
    def _negative(self) -> Array:
        return self._spread("negative")

    @cached_property
    def _starts_with_zero(self) -> Array:
        first = self.shapes.offsets[:-1] + self._spread("first_digit", np.int32)
        return np.equal(self.shapes.data.take(first, mode="clip"), ZERO)

    @cached_property
    def codes(self) -> Array:
        """Values that look like numbers but would not survive as one, such as 00501."""
        padded = self._starts_with_zero & self.shapes.spread(
            [bool(form and form.whole > 1) for form in self.forms]
        )
        return np.logical_or(padded, self._spread("telephone"))

    @cached_property
    def _digits_and_exponents(self) -> tuple[pa.Array, Array | int]:
        shapes = self.shapes
        everything = shapes.is_digit.all()
        digits = shapes.data if everything else np.compress(shapes.is_digit, shapes.data)
        offsets = np.zeros(len(shapes.codes) + 1, np.int32)
        counts = shapes.spread([shape.count("0") for shape in shapes.distinct], np.int32)
        np.cumsum(counts, out=offsets[1:])
        if not any(form and form.exponent_digits for form in self.forms):
            return strings(offsets, digits, self._written), 0
        # Each value's digits are its mantissa's and then its exponent's.
        exponent_digits = self._spread("exponent_digits", np.int32)
        edges = np.repeat(offsets, 2)[:-1]
        edges[1::2] = offsets[1:] - exponent_digits
        halves = strings(
            edges, digits, np.column_stack([self._written, exponent_digits > 0]).ravel()
        )
        even = np.arange(0, len(halves), 2)
        exponents = to_numpy(pc.cast(halves.take(from_numpy(even + 1)), pa.int32()), np.int32)
        signs = self._spread("exponent_sign", np.int32) * (exponent_digits > 0)
        return halves.take(from_numpy(even)), exponents * signs

    @cached_property
    def scale(self) -> Array:
        return np.subtract(self._spread("scale", np.int32), self._digits_and_exponents[1])

    @cached_property
    def whole_digits(self) -> Array:
        """The digits before the point, as written."""
        return np.subtract(self._digit_count, self.scale)

    @cached_property
    def _long(self) -> Array:
        """Values whose digits do not fit 64 bits."""
        long: Array = self._digit_count > _UINT64_DIGITS
        if long.any():
            offsets, _ = string_parts(pc.ascii_ltrim(self._digits_and_exponents[0], "0"))
            long &= np.diff(offsets) > _UINT64_DIGITS
        return long

    @cached_property
    def _magnitude(self) -> Array:
        short = strings(*string_parts(self._digits_and_exponents[0]), self._written & ~self._long)
        return to_numpy(pc.cast(short, pa.uint64()), np.uint64)

    @cached_property
    def numeric(self) -> Array:
        """Which values PostgreSQL's numeric holds unchanged."""
        fits: Array = self._written & (self.scale <= _MAX_SCALE)
        fits &= self.whole_digits <= _MAX_WHOLE_DIGITS
        if self.allow_padding:
            # 0.500 is never five hundred.
            return np.logical_and(fits, ~(self._starts_with_zero & self._spread("grouped")))
        return np.logical_and(fits, ~self.codes)

    @cached_property
    def whole(self) -> Array:
        return np.logical_and(self.numeric, self._spread("integer"))

    @cached_property
    def bigint(self) -> Array:
        if not any(form and form.whole >= _UINT64_DIGITS for form in self.forms):
            return self.whole
        in_range = self._magnitude < np.uint64(1 << 63) + self._negative.astype(np.uint64)
        return np.logical_and(self.whole, in_range & ~self._long)

    def as_integers(self, dtype: type, valid: Array) -> pa.Array:
        values = self._magnitude.view(np.int64)
        if self._negative.any():
            values = np.where(self._negative, -values, values)
        return from_numpy(values.astype(dtype, copy=False), valid=valid)

    def as_decimals(self, valid: Array) -> pa.Array:
        long = strings(*string_parts(self._digits_and_exponents[0]), self._long)
        return decimals(self._negative, self._magnitude, long, self.scale, valid)
