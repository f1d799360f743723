"""This module lists the PostgreSQL types that a column can have, each with its Arrow type."""

import pyarrow as pa

from tablehaul.columnar.decimals import DECIMAL
from tablehaul.columnar.intervals import INTERVAL

INTEGER_TYPES = {"smallint": pa.int16(), "integer": pa.int32(), "bigint": pa.int64()}
DATETIME_TYPES = {
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
}
ARROW_TYPES = {
    "text": pa.string(),
    "boolean": pa.bool_(),
    **INTEGER_TYPES,
    "numeric": DECIMAL,
    "double precision": pa.float64(),
    **DATETIME_TYPES,
    "interval": INTERVAL,
    "bytea": pa.binary(),
    "uuid": pa.uuid(),
    "jsonb": pa.json_(),
}

_NAMES = {arrow_type: name for name, arrow_type in ARROW_TYPES.items()}
_FAMILIES = (
    (pa.types.is_integer, "bigint"),
    (pa.types.is_floating, "double precision"),
    (pa.types.is_decimal, "numeric"),
    (pa.types.is_date, "date"),
    (pa.types.is_time, "time"),
    (lambda arrow_type: pa.types.is_timestamp(arrow_type) and arrow_type.tz, "timestamptz"),
    (pa.types.is_timestamp, "timestamp"),
    (pa.types.is_duration, "interval"),
)


def column_type_for(arrow_type: pa.DataType) -> str | None:
    """Return the column type for a source's Arrow type, or None for a type that says nothing.

    Integers and floats of every width get the widest type, so that later files fit too.
    """
    family = next((name for matches, name in _FAMILIES if matches(arrow_type)), None)
    return family or _NAMES.get(arrow_type)
