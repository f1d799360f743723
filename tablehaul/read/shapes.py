"""Group a column's values by shape: the value with each digit replaced by 0.

A column of millions of numbers or dates has a handful of shapes. Each shape is parsed once, in
Python, and what was learned about it is applied to all its values at once.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tablehaul.read.arrays import Array, string_parts, strings, to_numpy

ZERO = ord("0")


class Shapes:
    def __init__(self, values: pa.Array) -> None:
        self.values = values
        self.offsets, self.data = string_parts(values)
        digit_values = self.data - np.uint8(ZERO)
        self.is_digit = digit_values < 10
        digit_values *= self.is_digit
        encoded = pc.dictionary_encode(strings(self.offsets, self.data - digit_values))
        self.distinct: list[str] = encoded.dictionary.to_pylist()
        self.codes = to_numpy(encoded.indices, np.int32).astype(np.intp)

    def spread(self, per_shape: Sequence[int], dtype: type = bool) -> Array:
        """Give each value what belongs to its shape."""
        if min(per_shape, default=0) == max(per_shape, default=0):
            return np.full(len(self.codes), max(per_shape, default=0), dtype)
        return np.array(per_shape, dtype).take(self.codes)
