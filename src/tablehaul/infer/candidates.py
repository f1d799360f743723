"""Try every reading on text values, and convert them under the one that was chosen."""

import re
from functools import lru_cache
from itertools import islice, pairwise

import numpy as np
import pyarrow as pa

from tablehaul.columnar.arrays import Array, from_numpy
from tablehaul.columnar.column_types import ARROW_TYPES, DATETIME_TYPES, INTEGER_TYPES
from tablehaul.columnar.decimals import as_doubles
from tablehaul.infer.datetimes import forms_of, read_datetimes
from tablehaul.infer.numbers import STYLES, Numbers, form_of
from tablehaul.infer.patterns import Patterns, pattern_of
from tablehaul.infer.type_counts import AMOUNT, CODE, NUMBER, Guess, TypeCounts, few
from tablehaul.kernels.datetimes import MICROSECONDS_A_DAY
from tablehaul.kernels.numbers import Form

# In lower case. They mean NULL only where the rest of the column is not text.
MARKERS = frozenset(
    (
        *("na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "none", "nil", "<na>", "\\n"),
        *("?", ":", ".", "..", "...", "…", "-", "--", "–", "—"),
        *("#n/a", "#na", "#div/0!", "#null!", "#num!", "#ref!", "#value!", "#name?"),
    )
)
_NUMBER = r"[-+−]?[0.,' \u00a0]*0[0.,]*"
_AMOUNT = re.compile(
    rf"[-+−]?[$€£¥₹] ?{_NUMBER}|{_NUMBER}\s?([$€£¥₹%]|-|°?[^\W\d_]{{1,3}})|\([$€£]?{_NUMBER}\)"
)


class Candidates:
    """Candidates are all the readings of some text values, each with the values that it holds."""

    def __init__(
        self, values: pa.Array, columns: int, *, allow_padding: bool, first_year: int | None
    ) -> None:
        """The values are those of equally long columns, end to end."""
        self._columns = columns
        self._shapes = shapes = Patterns(values)
        self._words = words = [shape.strip().lower() for shape in shapes.distinct]
        self._present = shapes.spread([bool(word) and word not in MARKERS for word in words])
        self._fits: dict[Guess, Array] = {}
        if {"true", "false"} & set(words):
            self._fits[Guess("boolean")] = shapes.spread([w in ("true", "false") for w in words])

        self._numbers: dict[str, Numbers] = {}
        alike: dict[tuple[Form | None, ...], Numbers] = {}
        for style in STYLES:
            forms = tuple(form_of(shape, style) for shape in shapes.distinct)
            if any(forms):
                if forms not in alike:
                    alike[forms] = Numbers(shapes, columns, forms, allow_padding)
                self._numbers[style] = numbers = alike[forms]
                self._fits[Guess("bigint", style)] = numbers.bigint
                self._fits[Guess("whole", style)] = numbers.whole
                self._fits[Guess("numeric", style)] = numbers.numeric
        if point := self._numbers.get("point"):
            self._fits[CODE] = point.numeric_or_code
        if alike:
            self._fits[NUMBER] = np.logical_or.reduce([n.numeric_or_code for n in alike.values()])
        amounts = shapes.spread([_is_amount(shape) for shape in shapes.distinct])
        self._fits[AMOUNT] = amounts | self._fits.get(NUMBER, False)

        # Without a first year, any century shows whether two-digit years could be dates.
        self._moments = read_datetimes(shapes, first_year or 2000)
        for spelling, moments in self._moments.items():
            for kind, fits in moments.fits.items():
                self._fits[Guess(kind, spelling)] = fits

    def counts(self) -> list[TypeCounts]:
        """Return how many values of each column each reading holds."""
        shapes, present, columns = self._shapes, self._present, self._columns
        counted: dict[int, list[int]] = {}

        def count(mask: Array) -> list[int]:
            rows = len(mask) // columns
            if mask.all():
                return [rows] * columns
            return [_count(part) for part in mask.reshape(columns, rows)]

        totals = count(present)
        readable = count(np.logical_or.reduce([*self._fits.values()]))
        found = [
            TypeCounts(present=total, words=total - fitting, examples=examples)
            for total, fitting, examples in zip(
                totals, readable, self._examples(present, columns), strict=True
            )
        ]
        for guess, mask in self._fits.items():
            # Number styles that read these values alike share their masks.
            fits = counted[id(mask)] = counted.get(id(mask)) or count(mask)
            for counts, number in zip(found, fits, strict=True):
                if number:
                    counts.fits[guess] = number
            if fits != totals and any(fits):
                others = self._examples(present & ~mask, columns)
                for counts, number, misfits in zip(found, fits, others, strict=True):
                    if number and misfits:
                        counts.misfits[guess] = misfits
        for style, numbers in self._numbers.items():
            guess = Guess("numeric", style)
            for counts, most in zip(found, numbers.most_digits, strict=True):
                if guess in counts.fits:
                    counts.digits[style] = most
        for code, word in enumerate(self._words):
            if not word and shapes.distinct[code]:
                for counts, number in zip(found, count(shapes.codes == code), strict=True):
                    counts.spaces += number
            elif word in MARKERS:
                marker = shapes.distinct[code].strip()
                for counts, number in zip(found, count(shapes.codes == code), strict=True):
                    if number:
                        counts.markers[marker] = counts.markers.get(marker, 0) + number
        return found

    def present_values(self) -> pa.Array:
        """Return the values that are neither empty nor a missing-value marker."""
        return self._shapes.values.filter(from_numpy(self._present))

    def _examples(self, mask: Array, columns: int) -> list[list[str]]:
        rows = np.flatnonzero(mask)
        edges = np.searchsorted(rows, np.arange(columns + 1) * (len(mask) // columns)).tolist()
        picks = [rows[start : min(start + 6, end)] for start, end in pairwise(edges)]
        texts = iter(self._shapes.values.take(from_numpy(np.concatenate(picks))).to_pylist())
        return [few([text[:100] for text in islice(texts, len(pick))]) for pick in picks]

    def convert(self, type_name: str, spelling: str) -> pa.Array | None:
        """The values as that type, or nothing if one of them does not fit."""
        present, arrow_type = self._present, ARROW_TYPES[type_name]
        if not present.any():
            return pa.nulls(len(present), arrow_type)
        kind = {"double precision": "numeric", **dict.fromkeys(INTEGER_TYPES, "bigint")}
        fits = self._fits.get(Guess(kind.get(type_name, type_name), spelling))
        if fits is None or _count(fits) < _count(present):
            return None
        if type_name == "boolean":
            truth = self._shapes.spread([word == "true" for word in self._words])
            return from_numpy(truth, valid=present)
        if type_name in DATETIME_TYPES:
            values = self._moments[spelling].microseconds
            if type_name == "date":
                values = (values // MICROSECONDS_A_DAY).astype(np.int32)
            return from_numpy(values, arrow_type, present)
        numbers = self._numbers[spelling]
        if type_name in INTEGER_TYPES:
            return numbers.as_integers(f"i{arrow_type.byte_width}", present)
        exact = numbers.as_decimals(present)
        return exact if type_name == "numeric" else as_doubles(exact)


def _count(mask: Array) -> int:
    return int(np.count_nonzero(mask))


@lru_cache(maxsize=1 << 14)
def _is_amount(shape: str) -> bool:
    return len(shape) < 40 and bool(_AMOUNT.fullmatch(shape.strip()))


def is_missing(cell: str) -> bool:
    return not cell.strip() or cell.strip().lower() in MARKERS


def kind_of(cell: str) -> str | None:
    """Whether one cell looks like a number, a moment or a boolean."""
    return _kind_of_shape(pattern_of(cell)) if len(cell) <= 200 else None


@lru_cache(maxsize=1 << 14)
def _kind_of_shape(shape: str) -> str | None:
    if form_of(shape, "point") or form_of(shape, "comma"):
        return "number"
    if forms_of(shape):
        return "moment"
    return "boolean" if shape.lower() in ("true", "false") else None


def is_value(cell: str) -> bool:
    return kind_of(cell) is not None
