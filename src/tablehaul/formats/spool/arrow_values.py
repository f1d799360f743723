"""Lossless reduction of Arrow's many types to the few that the reader handles."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tablehaul.columnar.arrays import from_texts, string_parts, validity
from tablehaul.columnar.cells import CELLS, cell_parts, from_cells
from tablehaul.columnar.column_types import column_type_for
from tablehaul.columnar.intervals import INTERVAL, intervals
from tablehaul.formats.spool.arrow_json import json_texts

_SIMPLE_TYPES = (CELLS, pa.int64(), pa.float64(), pa.string(), INTERVAL, pa.uuid(), pa.null())
_WIDER_TYPES = (
    (lambda kind: pa.types.is_integer(kind) and kind != pa.uint64(), pa.int64()),
    (pa.types.is_date64, pa.date32()),
    (pa.types.is_large_string, pa.string()),
    (pa.types.is_string_view, pa.string()),
    (pa.types.is_large_binary, pa.binary()),
    (pa.types.is_binary_view, pa.binary()),
    (pa.types.is_fixed_size_binary, pa.binary()),
)
_MONTH_DAY_NANO = np.dtype([("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])


def simplify(values: pa.Array) -> pa.Array:
    """Return the same values in a type that `column_type_for` knows, or as nulls.

    Nested values become JSON. Values of a type that PostgreSQL lacks become text.
    """
    kind = values.type
    if kind in _SIMPLE_TYPES:
        return values
    if pa.types.is_dictionary(kind):
        dictionary = values.dictionary
        if dictionary.type in (pa.string_view(), pa.binary_view()):
            dictionary = simplify(dictionary)  # Arrow cannot take from views.
        return simplify(dictionary.take(values.indices))
    if pa.types.is_run_end_encoded(kind):
        return simplify(pc.run_end_decode(values))
    if isinstance(kind, pa.JsonType):
        return as_json(values.storage.cast(pa.string()))
    if isinstance(kind, pa.Bool8Type):
        return values.storage.cast(pa.bool_())
    if isinstance(kind, pa.BaseExtensionType):
        return simplify(values.storage)
    if pa.types.is_nested(kind):
        return as_json(json_texts(values))
    if pa.types.is_timestamp(kind) and kind.tz:
        return values.cast(pa.timestamp(kind.unit, "UTC"))
    if pa.types.is_floating(kind) and kind != pa.float64():
        # By way of its text, the float 0.1 becomes the double 0.1, and not 0.10000000149.
        return values.cast(pa.string()).cast(pa.float64())
    if kind == pa.month_day_nano_interval() and (exact := _as_intervals(values)) is not None:
        return exact
    if wider := next((wider for matches, wider in _WIDER_TYPES if matches(kind)), None):
        return values.cast(wider)
    if column_type_for(kind):
        return values
    return from_texts(list(map(str, values.to_pylist())), validity(values))


def count_nuls(values: pa.Array) -> int:
    """Return how many NULs the text or the JSON of simplified values has."""
    if values.type == pa.json_():
        values = values.storage
    elif values.type == CELLS:
        values = cell_parts(values)[1]
    if values.type != pa.string():
        return 0
    offsets, data = string_parts(values)
    return int(offsets[-1] - offsets[0] - np.count_nonzero(data[offsets[0] : offsets[-1]]))


def without_nuls(values: pa.Array) -> pa.Array:
    """Remove the NULs from text and from JSON, since PostgreSQL cannot store them."""
    if values.type == pa.json_():
        return as_json(without_nuls(values.storage))
    if values.type == CELLS:
        cell_types, texts = cell_parts(values)
        return from_cells(cell_types.tolist(), without_nuls(texts).fill_null("").to_pylist())
    return pc.replace_substring(values, "\0", "") if values.type == pa.string() else values


def as_json(texts: pa.Array) -> pa.Array:
    return pa.ExtensionArray.from_storage(pa.json_(), texts)


def _as_intervals(values: pa.Array) -> pa.Array | None:
    """Return Arrow's intervals as PostgreSQL's, or None if one has part of a microsecond."""
    parts = np.frombuffer(values.buffers()[1], _MONTH_DAY_NANO)[values.offset :][: len(values)]
    microseconds, rest = np.divmod(parts["nanoseconds"], 1000)
    valid = validity(values)
    if (rest if valid is None else rest[valid]).any():
        return None
    return intervals(parts["months"], parts["days"], microseconds, valid)
