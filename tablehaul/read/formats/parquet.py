"""Parquet as delimited text, with its types declared."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from tablehaul.errors import TablehaulError
from tablehaul.read.formats import Converted, Declared

_BATCH_VALUES = 250_000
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


def convert(name: str, path: Path) -> Iterator[Converted]:
    try:
        with pq.ParquetFile(path) as file:
            # pandas stores an index without a name under such a one.
            fields = [f for f in file.schema_arrow if not f.name.startswith("__index_level_")]
            declared = Declared(format="Parquet", types=[_type(field.type) for field in fields])
            yield Converted(name, declared, _blocks(name, file, [field.name for field in fields]))
    except (pa.ArrowException, OSError) as error:
        raise _damaged(name, error) from None


def _damaged(name: str, error: Exception) -> TablehaulError:
    return TablehaulError(
        f"{name} is a corrupt or incomplete Parquet file ({error}).", "Get a fresh copy."
    )


def _type(kind: pa.DataType) -> str:
    if pa.types.is_dictionary(kind):
        return _type(kind.value_type)
    if isinstance(kind, pa.JsonType):
        return "jsonb"
    return next((name for test, name in _TYPES.items() if test(kind)), "text")


def _blocks(name: str, file: pq.ParquetFile, names: list[str]) -> Iterator[bytes]:
    yield _written(pa.RecordBatch.from_arrays([pa.array([name]) for name in names], names))
    kept = [index for index, field in enumerate(file.schema_arrow) if field.name in names]
    try:
        for batch in file.iter_batches(
            max(1, _BATCH_VALUES // max(1, len(names))), use_threads=False
        ):
            yield _written(pa.RecordBatch.from_arrays([_text(batch[i]) for i in kept], names))
    except (pa.ArrowException, OSError) as error:
        raise _damaged(name, error) from None


def _written(batch: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(batch, sink, pyarrow.csv.WriteOptions(include_header=False))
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
        texts = [None if v is None else _json(v) for v in values.to_pylist(maps_as_pydicts="lossy")]
    elif (
        pa.types.is_duration(kind)
        or isinstance(kind, pa.BaseExtensionType)
        or "binary" in str(kind)
    ):
        texts = [None if value is None else _spelled(value) for value in values.to_pylist()]
    else:
        return pc.cast(values, pa.string())
    return pa.array(texts, pa.string())


def _spelled(value: object) -> str:
    return f"\\x{value.hex()}" if isinstance(value, bytes) else str(value)


def _json(value: Any) -> str:
    """JSON has no NaN or infinity, so those are text, as are dates and decimals."""
    if isinstance(value, dict):
        return (
            "{" + ",".join(f"{json.dumps(_spelled(k))}:{_json(v)}" for k, v in value.items()) + "}"
        )
    if isinstance(value, list):
        return "[" + ",".join(map(_json, value)) + "]"
    try:
        return json.dumps(value, allow_nan=False, default=_spelled)
    except ValueError:
        return json.dumps(str(value))
