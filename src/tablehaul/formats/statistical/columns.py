"""The columns of one variable: its values, the labels of its codes, and its flags."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tablehaul.columnar.arrays import (
    Array,
    equal_to,
    from_numpy,
    from_texts,
    to_numpy,
    with_nulls,
)
from tablehaul.formats.spool.arrow_values import simplify
from tablehaul.formats.statistical.dictionary import TAGGED_NANS, Variable
from tablehaul.formats.statistical.times import UNREAD_TIMES, TimeScale

# Doubles hold every whole number up to this.
_MAX_WHOLE = 2**53
# Up to here, a whole float is taken for a count or an id, all of whose digits matter.
_MAX_WHOLE_FLOAT = 2**31


def _bits(numbers: Array) -> pa.Array:
    """Return doubles as integers, which tell one NaN from another."""
    return from_numpy(np.where(numbers == 0, 0.0, numbers).view(np.int64))


_TAG_BITS = _bits(np.array(list(TAGGED_NANS.values())))
_TAGS = from_texts([f".{letter}" for letter in TAGGED_NANS])


class Columns(ABC):
    """Call `survey` with all the stored values, which decides the columns, and then `convert`."""

    def __init__(self, variable: Variable) -> None:
        self.variable = variable
        self._has_flags = bool(variable.missing_ranges)

    @property
    def suffixes(self) -> list[str]:
        """What the name of each column after the first adds to the variable's."""
        return ["_label"] * bool(self.variable.value_labels) + ["_flag"] * self._has_flags

    @property
    def is_unread_time(self) -> bool:
        """Whether its format is that of a date or a time, and it is read as numbers."""
        return False

    def code_text(self, code: str | float) -> str:
        if isinstance(code, str):
            return code if self.variable.is_text else f".{code}"
        return repr(code).removesuffix(".0")

    @abstractmethod
    def survey(self, stored: pa.Array) -> None: ...

    @abstractmethod
    def convert(self, stored: pa.Array) -> list[pa.Array]: ...

    @cached_property
    def _labels(self) -> pa.Array:
        return from_texts(list(self.variable.value_labels.values()))


class TextColumns(Columns):
    def survey(self, stored: pa.Array) -> None:
        """Do nothing, since the dictionary says all."""

    def convert(self, stored: pa.Array) -> list[pa.Array]:
        is_flagged = np.zeros(len(stored), bool)
        for code, _ in self.variable.missing_ranges:
            is_flagged |= equal_to(stored, str(code))
        columns = [with_nulls(stored, is_flagged | equal_to(stored, ""))]
        if labels := self.variable.value_labels:
            codes = from_texts(list(map(str, labels)))
            columns.append(self._labels.take(pc.index_in(stored, codes)))
        if self._has_flags:
            columns.append(with_nulls(stored, ~is_flagged))
        return columns


class NumberColumns(Columns):
    def __init__(self, variable: Variable, scale: TimeScale | None) -> None:
        super().__init__(variable)
        self._scale = scale
        self._time_types = scale.types_for(np.empty(0)) if scale else []
        self._is_whole = True

    @property
    def is_unread_time(self) -> bool:
        is_time = self._scale or UNREAD_TIMES.match(self.variable.display_format)
        return bool(is_time) and not self._time_types

    def survey(self, stored: pa.Array) -> None:
        numbers = to_numpy(stored, float)
        is_nan = np.isnan(numbers)
        if not self._has_flags and is_nan.any():
            self._has_flags = bool(pc.is_in(_bits(numbers[is_nan]), _TAG_BITS).true_count)
        present = numbers[~(is_nan | self._in_missing_ranges(numbers))]
        if self._is_whole:
            self._is_whole = bool(_are_whole(present, _MAX_WHOLE).all())
        if self._scale and self._time_types:
            fitting = self._scale.types_for(present)
            self._time_types = [kind for kind in self._time_types if kind in fitting]

    def convert(self, stored: pa.Array) -> list[pa.Array]:
        numbers = to_numpy(stored, float)
        in_ranges = self._in_missing_ranges(numbers)
        valid = ~(np.isnan(numbers) | in_ranges)
        columns = [self._values(np.where(valid, numbers, 0), valid)]
        if self.variable.value_labels:
            columns.append(self._labels.take(pc.index_in(_bits(numbers), self._codes)))
        if self.variable.missing_ranges:
            columns.append(_as_codes(numbers, in_ranges))
        elif self._has_flags:
            columns.append(_TAGS.take(pc.index_in(_bits(numbers), _TAG_BITS)))
        return columns

    @cached_property
    def _codes(self) -> pa.Array:
        codes = [
            TAGGED_NANS.get(code, np.inf) if isinstance(code, str) else code
            for code in self.variable.value_labels
        ]
        return _bits(np.array(codes, float))

    def _in_missing_ranges(self, numbers: Array) -> Array:
        found = np.zeros(len(numbers), bool)
        for low, high in self.variable.missing_ranges:
            found |= (numbers >= low) & (numbers <= high)
        return found

    def _values(self, numbers: Array, valid: Array) -> pa.Array:
        if self._scale and self._time_types:
            return self._scale.convert(numbers, self._time_types[0], valid)
        if self.variable.storage == "float":
            shortest = to_numpy(simplify(from_numpy(numbers.astype(np.float32))), float)
            numbers = np.where(_are_whole(numbers, _MAX_WHOLE_FLOAT), numbers, shortest)
        return from_numpy(numbers.astype(np.int64) if self._is_whole else numbers, valid=valid)


def _are_whole(numbers: Array, limit: int) -> Array:
    found: Array = (numbers == np.floor(numbers)) & (np.abs(numbers) <= limit)
    return found


def _as_codes(numbers: Array, valid: Array) -> pa.Array:
    """Return numbers as text, and whole ones without a point or an exponent."""
    distinct, indexes = np.unique(np.where(valid, numbers, 0), return_inverse=True)
    texts = from_texts([repr(number).removesuffix(".0") for number in distinct.tolist()])
    return texts.take(from_numpy(indexes, valid=valid))
