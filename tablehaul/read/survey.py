"""Try every reading on a column of text, and convert it under the one that was chosen."""

import re
from collections import Counter
from functools import lru_cache

import numpy as np
import pyarrow as pa

from tablehaul.read.arrays import Array, from_numpy
from tablehaul.read.decimals import as_doubles
from tablehaul.read.evidence import AMOUNT, CODE, NUMBER, Evidence, Guess, few
from tablehaul.read.moments import MICROSECONDS_A_DAY, forms_of, read_moments
from tablehaul.read.numbers import STYLES, Form, Numbers, form_of
from tablehaul.read.shapes import Shapes

# In lower case. They mean NULL only where the rest of the column is not text.
MARKERS = frozenset(
    (
        *("na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "none", "nil", "<na>", "\\n"),
        *("?", ":", ".", "..", "...", "…", "-", "--", "–", "—"),
        *("#n/a", "#na", "#div/0!", "#null!", "#num!", "#ref!", "#value!", "#name?"),
    )
)
INTEGER_TYPES = {"smallint": np.int16, "integer": np.int32, "bigint": np.int64}
MOMENT_TYPES = {
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
}
_NUMBER = r"[-+−]?[0.,' \u00a0]*0[0.,]*"
_AMOUNT = re.compile(
    rf"[-+−]?[$€£¥₹] ?{_NUMBER}|{_NUMBER}\s?([$€£¥₹%]|-|°?[^\W\d_]{{1,3}})|\([$€£]?{_NUMBER}\)"
)
_ANY_DIGITS = str.maketrans("123456789", "0" * 9)


class Survey:
    def __init__(self, values: pa.Array, *, allow_padding: bool, first_year: int | None) -> None:
        self._shapes = shapes = Shapes(values)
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
                numbers = alike.setdefault(forms, Numbers(shapes, forms, allow_padding))
                self._numbers[style] = numbers
                self._fits[Guess("bigint", style)] = numbers.bigint
                self._fits[Guess("whole", style)] = numbers.whole
                self._fits[Guess("numeric", style)] = numbers.numeric
        if point := self._numbers.get("point"):
            self._fits[CODE] = point.numeric | point.codes
        if alike:
            self._fits[NUMBER] = np.logical_or.reduce([n.numeric | n.codes for n in alike.values()])
        amounts = shapes.spread([_is_amount(shape) for shape in shapes.distinct])
        self._fits[AMOUNT] = amounts | self._fits.get(NUMBER, False)

        # Without a first year, any century shows whether two-digit years could be dates.
        self._moments = read_moments(shapes, first_year or 2000)
        for spelling, moments in self._moments.items():
            for kind, fits in moments.fits.items():
                self._fits[Guess(kind, spelling)] = fits

    def evidence(self) -> Evidence:
        present = self._present
        evidence = Evidence(present=_count(present), examples=self._examples(present))
        for guess, fits in self._fits.items():
            if count := _count(fits):
                evidence.fits[guess] = count
                rest = self._examples(present & ~fits) if count < evidence.present else []
                evidence.misfits[guess] = rest
        if not evidence.complete_fits():
            evidence.words = evidence.present - _count(np.logical_or.reduce([*self._fits.values()]))
        for style, numbers in self._numbers.items():
            evidence.digits[style] = (
                int((numbers.whole_digits * numbers.numeric).max()),
                int((numbers.scale * numbers.numeric).max()),
            )
        if MARKERS.intersection(self._words):
            counts = np.bincount(self._shapes.codes).tolist()
            for shape, word, count in zip(self._shapes.distinct, self._words, counts, strict=True):
                if word in MARKERS:
                    evidence.markers += Counter({shape.strip(): count})
        return evidence

    def _examples(self, mask: Array) -> list[str]:
        rows = from_numpy(np.flatnonzero(mask)[:8])
        return few([value[:100] for value in self._shapes.values.take(rows).to_pylist()])

    def convert(self, type_name: str, spelling: str, arrow_type: pa.DataType) -> pa.Array | None:
        """The values as that type, or nothing if one of them does not fit."""
        present = self._present
        if not present.any():
            return pa.nulls(len(present), arrow_type)
        kind = {"double precision": "numeric", **dict.fromkeys(INTEGER_TYPES, "bigint")}
        fits = self._fits.get(Guess(kind.get(type_name, type_name), spelling))
        if fits is None or _count(fits) < _count(present):
            return None
        if type_name == "boolean":
            truth = self._shapes.spread([word == "true" for word in self._words])
            return from_numpy(truth, valid=present)
        if type_name in MOMENT_TYPES:
            values = self._moments[spelling].microseconds
            if type_name == "date":
                values = (values // MICROSECONDS_A_DAY).astype(np.int32)
            return from_numpy(values, arrow_type, present)
        numbers = self._numbers[spelling]
        if type_name in INTEGER_TYPES:
            return numbers.as_integers(INTEGER_TYPES[type_name], present)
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
    shape = cell.translate(_ANY_DIGITS) if len(cell) <= 200 else ""
    if form_of(shape, "point") or form_of(shape, "comma"):
        return "number"
    if forms_of(shape):
        return "moment"
    return "boolean" if shape.lower() in ("true", "false") else None


def is_value(cell: str) -> bool:
    return kind_of(cell) is not None
