"""Arrow's nested values as the text that `json_text` gives them, a whole array at a time."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tablehaul.columnar.arrays import Array, from_numpy, from_texts, scalar, to_numpy
from tablehaul.documents.json_values import json_text

_NEEDS_ESCAPE = r'["\\\x00-\x1f]'


def json_texts(values: pa.Array) -> pa.Array:
    """Return each value as JSON. Nulls stay null."""
    kind = values.type
    if not len(values) or _has_map(kind):
        return _one_by_one(values)
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return values.cast(pa.string())
    if kind in (pa.float32(), pa.float64()):
        numbers = to_numpy(values.cast(pa.float64()), float)
        return _except(float_texts(numbers), ~np.isfinite(numbers), values)
    if kind in (pa.string(), pa.large_string()):
        texts = values.cast(pa.string())
        escaped = to_numpy(pc.match_substring_regex(texts, _NEEDS_ESCAPE), bool)
        return _except(_joined('"', texts, '"'), escaped, values)
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return _arrays(values)
    if pa.types.is_struct(kind) and 0 < len(set(kind.names)) == kind.num_fields:
        return _objects(values)
    return _one_by_one(values)


def float_texts(numbers: Array) -> pa.Array:
    """Return the texts that `repr` gives doubles."""
    texts = from_numpy(numbers).cast(pa.string())
    # Arrow is faster and has the same digits, but writes exponents and whole numbers otherwise.
    differs = ~to_numpy(pc.match_substring_regex(texts, r"^-?\d+\.\d+$"), bool)
    differs |= np.abs(numbers) < 1e-4
    own = from_texts(list(map(repr, numbers[differs].tolist())))
    return pc.replace_with_mask(texts, from_numpy(differs), own)


def _arrays(lists: pa.Array) -> pa.Array:
    lengths = to_numpy(pc.list_value_length(lists).cast(pa.int32()), np.int32)
    offsets = np.zeros(len(lists) + 1, np.int32)
    np.cumsum(lengths * to_numpy(lists.is_valid(), bool), out=offsets[1:])
    items = pa.ListArray.from_arrays(from_numpy(offsets), _members(lists.flatten()))
    return _with_nulls_of(lists, _joined("[", pc.binary_join(items, scalar(",")), "]"))


def _objects(structs: pa.Array) -> pa.Array:
    parts: list[pa.Array | str] = []
    for name, child in zip(structs.type.names, structs.flatten(), strict=True):
        parts += [f"{',' if parts else '{'}{json_text(name)}:", _members(child)]
    return _with_nulls_of(structs, _joined(*parts, "}"))


def _members(values: pa.Array) -> pa.Array:
    return json_texts(values).fill_null(scalar("null"))


def _joined(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(
        *(scalar(part) if isinstance(part, str) else part for part in parts), scalar("")
    )


def _with_nulls_of(values: pa.Array, texts: pa.Array) -> pa.Array:
    return pc.if_else(values.is_valid(), texts, pa.nulls(1, pa.string())[0])


def _except(texts: pa.Array, is_odd: Array, values: pa.Array) -> pa.Array:
    """Return the values' texts, with the marked ones written by `json_text`."""
    mask = from_numpy(is_odd)
    odd = _one_by_one(values.filter(mask))
    return _with_nulls_of(values, pc.replace_with_mask(texts, mask, odd))


def _has_map(kind: pa.DataType) -> bool:
    """Return whether a map may lie within. Its repeated key decides how all of a value is read."""
    if isinstance(kind, pa.BaseExtensionType):
        return _has_map(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return _has_map(kind.value_type)
    children = (kind.field(n).type for n in range(kind.num_fields))
    return pa.types.is_map(kind) or any(map(_has_map, children))


def _one_by_one(values: pa.Array) -> pa.Array:
    items = _python_values(values)
    valid = np.array([item is not None for item in items], bool)
    return from_texts(list(map(json_text, items)), valid)


def _python_values(values: pa.Array) -> list[Any]:
    """Return nested values with maps as objects or, if a key is repeated, as lists of pairs."""
    try:
        return list(values.to_pylist(maps_as_pydicts="strict"))
    except KeyError:
        if len(values) == 1:
            return list(values.to_pylist())
    return [_python_values(values.slice(row, 1))[0] for row in range(len(values))]
