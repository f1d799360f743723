"""Columns in which each value has a type of its own, as in JSON or a workbook.

A cell is its type and its text. The text of a typed cell has one fixed form: numbers have a point
and no thousands separator, and dates are in ISO 8601. Keeping the text keeps a number's exact
digits, and lets a column of mixed types become text.
"""

import json
from collections.abc import Sequence
from enum import IntEnum

import numpy as np
import pyarrow as pa

from tablehaul.columnar.arrays import Array, bitmap, from_numpy, from_texts, to_numpy

CELLS = pa.struct([("cell_type", pa.uint8()), ("cell_text", pa.string())])


class CellType(IntEnum):
    """What a format says about one value."""

    EMPTY = 0
    STRING = 1
    """A string, in a format where strings may stand for dates or numbers."""
    TEXT = 2
    """A value that the format declares to be text."""
    BOOLEAN = 3
    NUMBER = 4
    DATE = 5
    TIME = 6
    TIMESTAMP = 7
    INTERVAL = 8
    JSONB = 9
    UNTYPED = 10
    """Text of a format that has nothing else, which is inferred as delimited text is."""


Cell = tuple[CellType, str]
EMPTY_CELL: Cell = (CellType.EMPTY, "")


def from_cells(cell_types: Sequence[int], texts: Sequence[str]) -> pa.Array:
    """Return one column's cells as an Arrow array, in which the empty ones are null."""
    return cells_of(np.frombuffer(bytes(cell_types), np.uint8), from_texts(texts))


def cells_of(codes: Array, texts: pa.Array) -> pa.Array:
    """Build a cell array from type codes and texts."""
    children = [from_numpy(codes), texts]
    valid = bitmap(codes != CellType.EMPTY.value)  # NumPy is slow to convert an enum.
    return pa.Array.from_buffers(CELLS, len(codes), [valid], children=children)


def cell_parts(cells: pa.Array) -> tuple[Array, pa.Array]:
    """Return the cells' types, which are EMPTY for nulls, and their texts."""
    codes, texts = cells.flatten()
    return to_numpy(codes, np.uint8) * to_numpy(cells.is_valid(), bool), texts


def cells_as_json(cells: pa.Array) -> pa.Array:
    """Return each cell as a JSON value. What JSON has no type for, such as a date, is a string."""
    cell_types, texts = cell_parts(cells)
    is_json = np.isin(cell_types, [CellType.BOOLEAN, CellType.NUMBER, CellType.JSONB])
    if not is_json[cell_types != CellType.EMPTY].all():
        pairs = zip(texts.to_pylist(), is_json.tolist(), strict=True)
        written = [text if is_ready else json.dumps(text) for text, is_ready in pairs]
        texts = from_texts(written, cell_types != CellType.EMPTY)
    return pa.ExtensionArray.from_storage(pa.json_(), texts)
