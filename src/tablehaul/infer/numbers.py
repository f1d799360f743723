"""Read numbers exactly, under each way of writing them."""

import re
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tablehaul.columnar.arrays import Array, from_numpy
from tablehaul.columnar.decimals import decimals
from tablehaul.infer.patterns import Patterns
from tablehaul.kernels import numbers
from tablehaul.kernels.numbers import Form

# For each style: the mark before the decimals, and those that may stand between thousands.
STYLES = {
    "plain": ("", ""),
    "point": (".", ",'’ \u00a0\u202f"),
    "comma": (",", ".'’ \u00a0\u202f"),
}
# +14155550123 is a telephone number, and would lose its sign.
_TELEPHONE_DIGITS = 8


def _pattern(mark: str, groupers: str) -> re.Pattern[str]:
    grouped = rf"0{{1,3}}(?P<grouper>[{groupers}])000(?:(?P=grouper)000)*|" if groupers else ""
    fraction = rf"(?:[{mark}](?P<fraction>0*))?" if mark else "(?P<fraction>)"
    exponent = r"(?:[eE](?P<exponent_sign>[-+]?)(?P<exponent>0{1,6}))?"
    return re.compile(rf" *(?P<sign>[-+−]?)(?P<whole>{grouped}0*){fraction}{exponent} *")


_PATTERNS = {style: _pattern(*marks) for style, marks in STYLES.items()}


@lru_cache(maxsize=1 << 14)
def form_of(shape: str, style: str) -> Form | None:
    found = _PATTERNS[style].fullmatch(shape)
    if not found or not (found["whole"] or found["fraction"]):
        return None
    whole = found["whole"].count("0")
    integer = not shape[found.end("whole") :].strip()
    ends = (shape.index("0"), max(found.end("whole"), found.end("fraction")))
    first_digit, digits_end, exponent_start, exponent_end = (
        len(shape[:place].encode()) for place in (*ends, *found.span("exponent"))
    )
    return Form(
        first_digit=first_digit,
        digits_end=digits_end,
        whole=whole,
        scale=len(found["fraction"] or ""),
        exponent_start=exponent_start,
        exponent_end=exponent_end,
        exponent_sign=(-1 if found["exponent_sign"] == "-" else 1) if found["exponent"] else 0,
        negative=found["sign"] in ("-", "−"),
        integer=integer,
        grouped=whole < len(found["whole"]),
        telephone=integer and found["sign"] == "+" and whole >= _TELEPHONE_DIGITS,
    )


class Numbers:
    """The values of some equally long columns under one style."""

    def __init__(
        self, shapes: Patterns, columns: int, forms: tuple[Form | None, ...], allow_padding: bool
    ) -> None:
        self._values, count = shapes.values, len(shapes.codes)
        self._digits, self._scales = np.zeros(count, np.int64), np.zeros(count, np.int32)
        self._verdicts = np.zeros(count, np.uint8)
        most = np.zeros((columns, 2), np.int64)
        numbers.read_numbers(
            shapes.data,
            shapes.offsets,
            shapes.codes,
            count // columns,
            columns,
            np.array([form or Form() for form in forms], np.int64),
            allow_padding,
            self._digits,
            self._scales,
            self._verdicts,
            most,
        )
        self.most_digits = [(whole, scale) for whole, scale in most.tolist()]
        """For each column, before and after the point."""
        self.numeric = self._are(numbers.NUMERIC)
        """Which values PostgreSQL's numeric holds unchanged."""
        self.whole, self.bigint = self._are(numbers.WHOLE), self._are(numbers.BIGINT)
        self.numeric_or_code = self._are(numbers.NUMERIC | numbers.CODE)

    def _are(self, verdicts: int) -> Array:
        return (self._verdicts & verdicts).astype(bool)

    def as_integers(self, dtype: str, valid: Array) -> pa.Array:
        values, negative = self._digits, self._are(numbers.NEGATIVE)
        if negative.any():
            values = values * (1 - 2 * negative.view(np.int8))
        return from_numpy(values.astype(dtype, copy=False), valid=valid)

    def as_decimals(self, valid: Array) -> pa.Array:
        long = pa.nulls(len(valid), pa.string())
        if (is_long := self._are(numbers.LONG)).any():
            mask = from_numpy(is_long)
            digits = pc.replace_substring_regex(self._values.filter(mask), "[eE].*|[^0-9]", "")
            long = pc.replace_with_mask(long, mask, digits)
        negative = self._are(numbers.NEGATIVE)
        return decimals(negative, self._digits.view(np.uint64), long, self._scales, valid)
