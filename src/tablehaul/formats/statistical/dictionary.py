"""What the reading process sends: a table's dictionary, and then blocks of its values."""

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Block = list[NDArray[np.float64] | list[str]]
"""Some rows, as each variable's numbers or texts. A missing number is NaN."""

# Reading a file in this encoding keeps its bytes, one to a character.
AS_BYTES = "iso-8859-1"
_NAN_BITS = 0x7FF8 << 48
TAGGED_NANS: dict[str, float] = {
    letter: struct.unpack("d", struct.pack("Q", _NAN_BITS | ord(letter)))[0]
    for letter in "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
}
"""The NaN that stands for each missing value of Stata and SAS, such as `.a`, by its letter."""


@dataclass(frozen=True)
class Variable:
    name: str
    label: str
    storage: str
    """`string`, `float`, `double`, or a kind of integer."""
    width: int
    """Its bytes in a row."""
    display_format: str
    value_labels: dict[Any, str]
    """The text of each code. A missing value of Stata has its letter as its code."""
    missing_ranges: list[tuple[Any, Any]]
    """The first and last of each run of values that SPSS takes for missing."""

    @property
    def is_text(self) -> bool:
        return self.storage == "string"


@dataclass(frozen=True)
class Dictionary:
    variables: list[Variable]
    label: str
    encoding: str | None
    """The encoding that the file declares. Without one, all its texts are `AS_BYTES`."""
    member: str = ""
    """The table's name, if the file has several."""


class Undecodable(Exception):
    """Text that is not in the encoding that it is read in."""
