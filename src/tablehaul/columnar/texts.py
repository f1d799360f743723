"""Typed values as exact text, in forms that PostgreSQL reads back."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tablehaul.columnar.arrays import (
    Array,
    from_numpy,
    from_texts,
    scalar,
    string_parts,
    strings,
    to_numpy,
    validity,
    with_nulls,
)
from tablehaul.columnar.cells import CELLS, cell_parts
from tablehaul.columnar.decimals import DECIMAL, as_plain_strings
from tablehaul.columnar.intervals import (
    INTERVAL,
    MICROSECONDS_A_DAY,
    as_iso_texts,
    as_readable_texts,
    clock_text,
)
from tablehaul.columnar.mixed import by_type, in_row_order

_DECIMAL_PLACES = {"s": 0, "ms": 3, "us": 6, "ns": 9}
# The years 1 to 9999, in days since 1970.
_FOUR_DIGIT_DAYS = range(-719_162, 2_932_897)


def as_texts(values: pa.Array) -> pa.Array:
    """Return each value as text. Nulls stay null."""
    kind = values.type
    if kind == CELLS:
        return cell_parts(values)[1]
    if pa.types.is_union(kind):
        rows, pieces = zip(*by_type(values), strict=True)
        return in_row_order(list(rows), list(map(as_texts, pieces)))
    if kind == DECIMAL:
        return as_plain_strings(values)
    if kind == INTERVAL:
        return as_readable_texts(values)
    if kind == pa.json_():
        return values.storage
    if kind == pa.uuid():
        return from_texts(list(map(str, values.to_pylist())), validity(values))
    if kind == pa.binary():
        return _hex_texts(values)
    if pa.types.is_duration(kind):
        ticks = to_numpy(values, np.int64).tolist()
        texts = [clock_text(count, _DECIMAL_PLACES[kind.unit]) for count in ticks]
        return from_texts(texts, validity(values))
    if has_date(kind) and not are_within(values, _FOUR_DIGIT_DAYS):
        return _far_date_texts(values)
    if kind == pa.time64("us") and (is_end := _ticks(values) == MICROSECONDS_A_DAY).any():
        texts = with_nulls(values, is_end).cast(pa.string())
        return pc.if_else(
            from_numpy(is_end, valid=validity(values)), scalar("24:00:00.000000"), texts
        )
    return values.cast(pa.string())


def as_postgres_texts(values: pa.Array) -> pa.Array:
    """Return each value as PostgreSQL prints it in an export's snapshot. Text stays as it is."""
    kind = values.type
    if kind == pa.bool_():
        return pc.if_else(values, scalar("t"), scalar("f"))
    if kind == INTERVAL:
        return as_iso_texts(values)
    texts = as_texts(values)
    if kind == pa.float64():
        return pc.replace_substring(pc.replace_substring(texts, "inf", "Infinity"), "nan", "NaN")
    if pa.types.is_time(kind) or pa.types.is_timestamp(kind):
        # The fraction always has six digits, of which PostgreSQL shows no trailing zeros.
        texts = pc.replace_substring_regex(texts, r"(?:\.0+|(\.\d*?)0+)(Z?(?: BC)?)$", r"\1\2")
        return pc.replace_substring(texts, "Z", "+00")
    return texts


def has_date(kind: pa.DataType) -> bool:
    """Return whether a type is that of dates or of timestamps."""
    return bool(kind == pa.date32() or pa.types.is_timestamp(kind))


def are_within(values: pa.Array, days: range) -> bool:
    """Return whether all dates or timestamps fall on these days, which are counted from 1970."""
    ticks = _ticks(values.drop_null())
    if not len(ticks):
        return True
    ticks_a_day = 1
    if pa.types.is_timestamp(values.type):
        ticks_a_day = 86_400 * 10 ** _DECIMAL_PLACES[values.type.unit]
    return int(ticks.min()) // ticks_a_day in days and int(ticks.max()) // ticks_a_day in days


def _ticks(values: pa.Array) -> Array:
    return to_numpy(values, f"i{values.type.byte_width}")


def _far_date_texts(values: pa.Array) -> pa.Array:
    """Write years before 1 and after 9999, some of which Arrow's own cast gets wrong."""
    unit = getattr(values.type, "unit", "D")
    zone = "Z" if getattr(values.type, "tz", None) else ""
    texts = []
    for text in np.datetime_as_string(_ticks(values).astype(f"datetime64[{unit}]")).tolist():
        if text == "NaT":
            texts.append("-infinity")  # NumPy has this name for the least 64-bit integer.
            continue
        year_end = text.index("-", 1)
        year, rest = int(text[:year_end]), text[year_end:].replace("T", " ")
        texts.append(f"{year:04}{rest}{zone}" if year > 0 else f"{1 - year:04}{rest}{zone} BC")
    return from_texts(texts, validity(values))


def _hex_texts(values: pa.Array) -> pa.Array:
    """Write bytes as a backslash, an x and hexadecimal digits."""
    offsets, data = string_parts(values)
    digits = np.frombuffer(data[offsets[0] :].tobytes().hex().encode(), np.uint8)
    starts = 2 * (offsets - offsets[0])
    prefixes = np.tile(np.frombuffer(b"\\x", np.uint8), len(values))
    text = np.insert(digits, np.repeat(starts[:-1], 2), prefixes)
    return strings(starts + 2 * np.arange(len(starts), dtype=np.int32), text, validity(values))
