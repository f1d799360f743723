"""Arrow's typed columns as delimited text, and the types to declare for them."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tablehaul.formats.json_text import json_text, spelled

_TYPES = {
    pa.types.is_boolean: "boolean",
    pa.types.is_integer: "bigint",
    pa.types.is_floating: "double precision",
    pa.types.is_decimal: "numeric",
    pa.types.is_date: "date",
    pa.types.is_time: "time",
    lambda kind: pa.types.is_timestamp(kind) and kind.tz: "timestamptz",
    pa.types.is_timestamp: "timestamp",
    pa.types.is_nested: "jsonb",
}


def declared_type(kind: pa.DataType) -> str:
    if pa.types.is_dictionary(kind):
        return declared_type(kind.value_type)
    if isinstance(kind, pa.JsonType):
        return "jsonb"
    return next((name for test, name in _TYPES.items() if test(kind)), "text")


def header_line(names: list[str]) -> bytes:
    return as_delimited(pa.RecordBatch.from_arrays([pa.array([name]) for name in names], names))


def as_delimited(batch: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    texts = pa.RecordBatch.from_arrays(list(map(_text, batch.columns)), batch.schema.names)
    pyarrow.csv.write_csv(texts, sink, pyarrow.csv.WriteOptions(include_header=False))
    return bytes(sink.getvalue())


def _text(values: pa.Array) -> pa.Array:
    kind = values.type
    if pa.types.is_dictionary(kind):
        return _text(values.dictionary_decode())
    if isinstance(kind, pa.JsonType):
        return values.storage
    if pa.types.is_timestamp(kind) and kind.tz:
        return values.cast(pa.timestamp(kind.unit, "UTC")).cast(pa.string())
    if pa.types.is_nested(kind):
        texts = [
            None if v is None else json_text(v) for v in values.to_pylist(maps_as_pydicts="lossy")
        ]
    elif (
        pa.types.is_duration(kind)
        or isinstance(kind, pa.BaseExtensionType)
        or "binary" in str(kind)
    ):
        texts = [None if value is None else spelled(value) for value in values.to_pylist()]
    else:
        return pc.cast(values, pa.string())
    return pa.array(texts, pa.string())
