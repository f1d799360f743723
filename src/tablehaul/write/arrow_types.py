"""PostgreSQL's types as Arrow's, exactly.

A `numeric` without a declared scale and an array's dimensions are not known from the type alone,
so they follow from all the values that were observed.
"""

from dataclasses import dataclass, field
from itertools import accumulate, chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tablehaul.columnar.arrays import bitmap, own_copy, scalar, string_parts, validity
from tablehaul.columnar.decimals import decimal_type
from tablehaul.errors import TablehaulError
from tablehaul.kernels.decimals import measure_decimals, read_decimals
from tablehaul.messages import listed
from tablehaul.write.literals import parse_array, parse_moment
from tablehaul.write.rows import Field

_TYPES = {
    "bool": pa.bool_(),
    "int2": pa.int16(),
    "int4": pa.int32(),
    "int8": pa.int64(),
    "oid": pa.int64(),
    "float4": pa.float32(),
    "float8": pa.float64(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
    "bytea": pa.binary(),
    "json": pa.json_(),
    "jsonb": pa.json_(),
}
_MOST_DIGITS = 76
_SHORT_DIGITS = 18
_IRREGULAR = 0


@dataclass
class _Seen:
    whole_digits: int = 0
    scale: int = 0
    depths: set[int] = field(default_factory=set)
    as_text: bool = False


class Typing:
    def __init__(self, fields: list[Field], *, floats: bool, earlier: pa.Schema = None) -> None:
        """The types will also hold the values of an `earlier` file."""
        self._fields = [
            f._replace(kind="float8") if floats and f.kind == "numeric" else f for f in fields
        ]
        self._seen = [
            _seen_in(earlier.field(f.name).type) if earlier and f.name in earlier.names else _Seen()
            for f in fields
        ]

    def observe(self, batch: pa.RecordBatch) -> None:
        for column, seen in zip(self._fields, self._seen, strict=True):
            values = batch[column.name]
            if column.is_array:
                # {{ opens two dimensions, and [0:1]={ has bounds of its own.
                filled = values.drop_null().filter(pc.not_equal(values.drop_null(), scalar("{}")))
                braces = pc.subtract(
                    pc.binary_length(filled), pc.binary_length(pc.ascii_ltrim(filled, "{"))
                )
                seen.depths.update(braces.unique().to_pylist())
                if column.kind == "numeric":
                    values = pc.split_pattern_regex(filled, "[{},]+").flatten()
                    values = values.filter(pc.not_equal(values, scalar("NULL")))
            if column.kind == "numeric" and not _declared(column, seen):
                _measure(values.drop_null(), seen)

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(
            (f.name, _type(f, s)) for f, s in zip(self._fields, self._seen, strict=True)
        )

    @property
    def warnings(self) -> list[str]:
        warnings = []
        for column, kind in zip(self._fields, self.schema.types, strict=True):
            if kind == pa.string() and column.is_array:
                why = "its arrays differ in dimensions or bounds, or have too many digits"
                warnings.append(f"{column.name} is text: {why}.")
            elif column.kind == "numeric" and (remark := decimal_remark(kind)):
                warnings.append(f"{column.name} {remark}.")
        return warnings


def decimal_remark(kind: pa.DataType) -> str:
    if kind == pa.string():
        return f"is text: Parquet's decimals end at {_MOST_DIGITS} digits"
    is_long = pa.types.is_decimal256(kind)
    return "has over 38 digits, which Polars refuses; --floats gives doubles" if is_long else ""


def _seen_in(kind: pa.DataType) -> _Seen:
    seen, depth = _Seen(as_text=kind == pa.string()), 0
    while pa.types.is_list(kind):
        kind, depth = kind.value_type, depth + 1
        seen.depths = {depth}
    if pa.types.is_decimal(kind):
        seen.whole_digits, seen.scale = kind.precision - kind.scale, kind.scale
    return seen


def _declared(column: Field, seen: _Seen) -> pa.DataType | None:
    if not column.digits or column.digits[0] > _MOST_DIGITS:
        return None
    precision, scale = column.digits
    if seen.scale > scale or seen.whole_digits > precision - scale:
        return None
    return (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale)


def _measure(values: pa.Array, seen: _Seen) -> None:
    offsets, data = string_parts(values)
    most = np.array([seen.whole_digits, seen.scale])
    measure_decimals(data, offsets, len(values), most)
    seen.whole_digits, seen.scale = most.tolist()


def _type(column: Field, seen: _Seen) -> pa.DataType:
    kind = _TYPES.get(column.kind, pa.string())
    if column.kind == "numeric":
        kind = _declared(column, seen) or decimal_type(seen.whole_digits, seen.scale)
        if kind == pa.string() or seen.as_text:
            return pa.string()
    if column.is_array:
        if len(seen.depths) > 1 or _IRREGULAR in seen.depths or seen.as_text:
            return pa.string()
        kind = getattr(kind, "storage_type", kind)
        for _ in range(max(seen.depths, default=1)):
            kind = pa.list_(kind)
    return kind


def typed(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    arrays = [_typed_column(batch[column.name], column) for column in schema]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def _typed_column(values: pa.Array, column: pa.Field) -> pa.Array:
    try:
        return _typed(values, column.type)
    except ValueError:
        pass
    for index in range(len(values)):
        try:
            _typed(values.slice(index, 1), column.type)
        except ValueError:
            break
    is_decimal = "decimal" in str(column.type)
    raise TablehaulError(
        f"{column.name} holds {listed([values[index].as_py()])}, which is no {column.type}.",
        "Pass --floats, or write CSV."
        if is_decimal
        else "Cast it to text in --query, or write CSV.",
    )


def _typed(values: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_list(kind):
        return _lists([text and parse_array(text) for text in values.to_pylist()], kind)
    if kind == pa.string():
        return own_copy(values)
    if kind == pa.bool_():
        return pc.equal(values, scalar("t"))
    if kind == pa.json_():
        return pa.ExtensionArray.from_storage(kind, own_copy(values))
    if kind == pa.binary():
        return pa.array([text and bytes.fromhex(text[2:]) for text in values.to_pylist()], kind)
    if pa.types.is_time(kind):
        on_a_day = pc.binary_join_element_wise(scalar("1970-01-01"), values, scalar(" "))
        return on_a_day.cast(pa.timestamp("us")).view(kind)
    if pa.types.is_decimal128(kind) and (short := _short_decimals(values, kind)) is not None:
        return short
    try:
        converted = values.cast(kind)
    except pa.ArrowInvalid:
        if not pa.types.is_temporal(kind):
            raise
        as_days = kind == pa.date32()
        numbers = [text and parse_moment(text, as_days=as_days) for text in values.to_pylist()]
        return pa.array(numbers, pa.int32() if as_days else pa.int64()).view(kind)
    if pa.types.is_floating(kind):
        # A numeric may lie beyond the doubles.
        infinite = values.filter(pc.is_inf(converted)).unique().to_pylist()
        if not all("inf" in text.lower() for text in infinite):
            raise ValueError
    return converted


def _short_decimals(values: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """Several times quicker than Arrow's cast, which is left with every other size and spelling."""
    if kind.precision > _SHORT_DIGITS:
        return None
    offsets, data = string_parts(values)
    words = np.empty((count := len(values), 2), np.int64)
    fitting = read_decimals(data, offsets, count, kind.precision, kind.scale, words)
    if fitting != count - values.null_count:
        return None
    return pa.Array.from_buffers(kind, count, [bitmap(validity(values)), pa.py_buffer(words)])


def _lists(arrays: list[Any], kind: pa.DataType) -> pa.Array:
    items = list(chain.from_iterable(filter(None, arrays)))
    if pa.types.is_list(kind.value_type):
        values = _lists(items, kind.value_type)
    else:
        values = _typed(pa.array(items, pa.string()), kind.value_type)
    offsets = pa.array(accumulate((len(array or ()) for array in arrays), initial=0), pa.int32())
    mask = pa.array([array is None for array in arrays], pa.bool_())
    return pa.ListArray.from_arrays(offsets, values, kind, mask=mask)
