"""Conversion of a pandas DataFrame to Arrow, without changing a value.

Left to itself, Arrow would cut the time from a datetime among dates, turn True into 1.0 among
floats, and add keys to dicts. So columns of Python objects are looked at first.
"""

import datetime
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from tablehaul.columnar.arrays import from_texts
from tablehaul.documents.json_values import json_text

# The first kind that matches counts, since a bool is an int too.
_SCALAR_KINDS: dict[str, tuple[type, ...]] = {
    "text": (str,),
    "boolean": (bool, np.bool_),
    "timedelta": (datetime.timedelta, np.timedelta64),
    "integer": (int, np.integer),
    "float": (float, np.floating),
}
# Arrow finds one type that holds objects of these kinds together.
_COMPATIBLE_KINDS = ({"integer", "float"}, {"integer", "Decimal"})


def write_frame(frame: pd.DataFrame, path: Path) -> None:
    """Write a DataFrame as the Parquet file from which it is then loaded."""
    table = arrow_table(frame)
    for index, field in enumerate(table.schema):
        if field.type == pa.month_day_nano_interval():
            # Arrow cannot write calendar offsets to Parquet.
            texts = [None if value is None else str(value) for value in table[index].to_pylist()]
            table = table.set_column(index, field.name, pa.array(texts, pa.string()))
    pq.write_table(table, path)


def arrow_table(frame: pd.DataFrame) -> pa.Table:
    """Return the frame's columns, and its index if that has a name. Mixed types become text."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    names = [
        " ".join(map(str, label)).strip() if isinstance(label, tuple) else str(label)
        for label in frame.columns
    ]
    return pa.Table.from_arrays([_array(column) for _, column in frame.items()], names)


def _array(column: pd.Series) -> pa.Array:
    if isinstance(column.dtype, pd.PeriodDtype | pd.IntervalDtype) or _has_ranges(column):
        return _texts(column, str)
    if column.dtype == object:
        kinds = _kinds(column.dropna().tolist())
        if kinds == {"nested"}:
            return pa.ExtensionArray.from_storage(pa.json_(), _texts(column, json_text))
        if kinds == {"date", "datetime"}:
            column = column.map(pd.Timestamp, na_action="ignore")
        elif "time with a zone" in kinds or (len(kinds) > 1 and kinds not in _COMPATIBLE_KINDS):
            return _texts(column, str)
        elif kinds & {"datetime", "datetime with a zone", "timedelta"}:
            column = column.infer_objects()  # Among objects, Arrow drops pandas' nanoseconds.
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return _texts(column, str)


def _has_ranges(column: pd.Series) -> bool:
    """Return whether the column has categories that are intervals or periods, as from `pd.cut`."""
    categories = getattr(column.dtype, "categories", None)
    return isinstance(categories, pd.IntervalIndex | pd.PeriodIndex)


def _kinds(values: list[object]) -> set[str]:
    """Return the kinds of the values. One of each class tells, unless it may have a time zone."""
    examples = dict(zip(map(type, values), values, strict=True)).values()
    has_times = any(isinstance(one, datetime.datetime | datetime.time) for one in examples)
    return set(map(_kind, values if has_times else examples))


def _kind(value: object) -> str:
    if isinstance(value, dict | list | tuple | np.ndarray):
        return "nested"
    if isinstance(value, datetime.datetime | datetime.time):
        kind = "datetime" if isinstance(value, datetime.datetime) else "time"
        return f"{kind} with a zone" if value.tzinfo else kind
    for kind, types in _SCALAR_KINDS.items():
        if isinstance(value, types):
            return kind
    return type(value).__name__


def _texts(column: pd.Series, write: Callable[[Any], str]) -> pa.Array:
    valid = column.notna().to_numpy()
    return from_texts([write(v) if ok else "" for v, ok in zip(column, valid, strict=True)], valid)
