"""This module tries every type and spelling on text values, and converts them to the chosen one."""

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

# These missing-value markers are in lower case. They mean NULL only if the column is not text.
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
        """Parse the values, which are those of `columns` equally long columns, concatenated."""
        self._columns = columns
        self._patterns = patterns = Patterns(values)
        self._words = words = [pattern.strip().lower() for pattern in patterns.distinct]
        self._present = patterns.spread([bool(word) and word not in MARKERS for word in words])
        self._fits: dict[Guess, Array] = {}
        if {"true", "false"} & set(words):
            self._fits[Guess("boolean")] = patterns.spread([w in ("true", "false") for w in words])

        self._numbers: dict[str, Numbers] = {}
        by_forms: dict[tuple[Form | None, ...], Numbers] = {}
        for style in STYLES:
            forms = tuple(form_of(pattern, style) for pattern in patterns.distinct)
            if any(forms):
                if forms not in by_forms:
                    by_forms[forms] = Numbers(patterns, columns, forms, allow_padding)
                self._numbers[style] = numbers = by_forms[forms]
                self._fits[Guess("bigint", style)] = numbers.bigint
                self._fits[Guess("whole", style)] = numbers.whole
                self._fits[Guess("numeric", style)] = numbers.numeric
        if point := self._numbers.get("point"):
            self._fits[CODE] = point.numeric_or_code
        if by_forms:
            self._fits[NUMBER] = np.logical_or.reduce(
                [n.numeric_or_code for n in by_forms.values()]
            )
        amounts = patterns.spread([_is_amount(pattern) for pattern in patterns.distinct])
        self._fits[AMOUNT] = amounts | self._fits.get(NUMBER, False)

        # Without a first year, any century shows whether two-digit years could be dates.
        self._datetimes = read_datetimes(patterns, first_year or 2000)
        for spelling, datetimes in self._datetimes.items():
            for kind, fits in datetimes.fits.items():
                self._fits[Guess(kind, spelling)] = fits

    def counts(self) -> list[TypeCounts]:
        """Return how many values of each column each reading holds."""
        patterns, present, columns = self._patterns, self._present, self._columns
        counts_by_mask: dict[int, list[int]] = {}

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
            fits = counts_by_mask[id(mask)] = counts_by_mask.get(id(mask)) or count(mask)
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
            if not word and patterns.distinct[code]:
                for counts, number in zip(found, count(patterns.codes == code), strict=True):
                    counts.spaces += number
            elif word in MARKERS:
                marker = patterns.distinct[code].strip()
                for counts, number in zip(found, count(patterns.codes == code), strict=True):
                    if number:
                        counts.markers[marker] = counts.markers.get(marker, 0) + number
        return found

    def present_values(self) -> pa.Array:
        """Return the values that are neither empty nor a missing-value marker."""
        return self._patterns.values.filter(from_numpy(self._present))

    def _examples(self, mask: Array, columns: int) -> list[list[str]]:
        """Return a few of each column's values that the mask selects, cut to 100 characters."""
        rows = np.flatnonzero(mask)
        edges = np.searchsorted(rows, np.arange(columns + 1) * (len(mask) // columns)).tolist()
        picks = [rows[start : min(start + 6, end)] for start, end in pairwise(edges)]
        texts = iter(self._patterns.values.take(from_numpy(np.concatenate(picks))).to_pylist())
        return [few([text[:100] for text in islice(texts, len(pick))]) for pick in picks]

    def convert(self, type_name: str, spelling: str) -> pa.Array | None:
        """Return the values as this type under this spelling, or None if any does not fit."""
        present, arrow_type = self._present, ARROW_TYPES[type_name]
        if not present.any():
            return pa.nulls(len(present), arrow_type)
        kind = {"double precision": "numeric", **dict.fromkeys(INTEGER_TYPES, "bigint")}
        fits = self._fits.get(Guess(kind.get(type_name, type_name), spelling))
        if fits is None or _count(fits) < _count(present):
            return None
        if type_name == "boolean":
            truth = self._patterns.spread([word == "true" for word in self._words])
            return from_numpy(truth, valid=present)
        if type_name in DATETIME_TYPES:
            values = self._datetimes[spelling].microseconds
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
def _is_amount(pattern: str) -> bool:
    """Return whether a pattern is a number with a currency or a unit, or an accounting negative."""
    return len(pattern) < 40 and bool(_AMOUNT.fullmatch(pattern.strip()))


def is_missing(cell: str) -> bool:
    """Return whether a cell is blank or a missing-value marker."""
    return not cell.strip() or cell.strip().lower() in MARKERS


def kind_of(cell: str) -> str | None:
    """Return "number", "datetime" or "boolean" if a cell looks like one, and otherwise None."""
    return _kind_of_pattern(pattern_of(cell)) if len(cell) <= 200 else None


@lru_cache(maxsize=1 << 14)
def _kind_of_pattern(pattern: str) -> str | None:
    if form_of(pattern, "point") or form_of(pattern, "comma"):
        return "number"
    if forms_of(pattern):
        return "datetime"
    return "boolean" if pattern.lower() in ("true", "false") else None


def is_value(cell: str) -> bool:
    """Return whether a cell looks like a number, a datetime or a boolean."""
    return kind_of(cell) is not None
