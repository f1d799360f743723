"""Batches with Arrow's own decimals, as other programs take them."""

import pyarrow as pa

from tablehaul.columnar.arrays import own_copy
from tablehaul.columnar.decimals import as_fixed, as_plain_strings, decimal_type
from tablehaul.infer.decision import ARROW_TYPES, Column


def fixed_schema(columns: list[Column]) -> pa.Schema:
    """The columns must be those of a final plan, which knows their most digits."""
    return pa.schema(
        (
            c.name,
            decimal_type(c.whole_digits, c.scale) if c.type == "numeric" else ARROW_TYPES[c.type],
        )
        for c in columns
    )


def fixed_batch(rows: pa.RecordBatch, columns: list[Column], schema: pa.Schema) -> pa.RecordBatch:
    def convert(values: pa.Array, column: Column, kind: pa.DataType) -> pa.Array:
        if column.type in ("text", "jsonb"):
            return own_copy(values)
        if column.type != "numeric":
            return values
        if kind == pa.string():
            return as_plain_strings(values)
        return as_fixed(values, kind, column.whole_digits)

    arrays = list(map(convert, rows.columns, columns, schema.types))
    return pa.RecordBatch.from_arrays(arrays, schema=schema)
