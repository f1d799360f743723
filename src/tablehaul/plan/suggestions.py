"""The suggestions of `inspect`: for whole numbers that look like dates, and for nested values."""

import json
import re
from datetime import date

import pyarrow as pa

from tablehaul.documents.nesting import list_paths
from tablehaul.infer.column import Column
from tablehaul.messages import as_flag, listed
from tablehaul.options.column_types import DemandedType
from tablehaul.plan.links import nesting_of
from tablehaul.plan.nested_spools import spelled
from tablehaul.plan.table_plan import Plan

# The years 1980 to 2049, in seconds since 1970.
_LIKELY_SECONDS = range(315_532_800, 2_524_608_000)
_MOST_LISTS = 10
_OTHER_NUMBER = re.compile(
    r"(^|_)(id|key|code|no|nr|number|phone|tel|mobile|fax|isbn|amount|population|bytes|size)$"
)


def suggest_types(columns: list[Column], first_rows: pa.RecordBatch) -> list[str]:
    """Return a sentence for each column that --type could read as dates or timestamps."""
    found = []
    for column in columns:
        bounds = column.statistics.bounds
        if column.type.name != "bigint" or column.hints.wanted or column.position < 0 or not bounds:
            continue
        low, high = map(int, bounds)
        values = {low, high, *first_rows[column.name].drop_null().to_pylist()}
        if all(map(_is_compact_date, values)):
            found.append(_sentence("dates", DemandedType(column.name, "date", "%Y%m%d")))
        elif not _OTHER_NUMBER.search(column.name):
            for name, unit, scale in (("epoch", "seconds", 1), ("epoch_ms", "milliseconds", 1000)):
                if low // scale in _LIKELY_SECONDS and high // scale in _LIKELY_SECONDS:
                    demand = DemandedType(column.name, "timestamptz", name)
                    found.append(_sentence(f"{unit} since 1970", demand))
    return found


def suggest_nesting(plan: Plan, first_rows: pa.RecordBatch) -> list[str]:
    """Return a sentence for the objects that --flatten would spread, and one for each list."""
    nesting, objects = nesting_of(plan), []
    way = f"{nesting.path}." if nesting and nesting.path else ""
    paths: dict[str, None] = {}
    for column in () if plan.origin else plan.loaded_columns:
        if column.type.name == "jsonb" and not column.hints.wanted:
            values = list(map(json.loads, first_rows[column.name].drop_null().to_pylist()))
            objects += [column.name] if any(isinstance(value, dict) for value in values) else []
            found = (path for v in values for path in list_paths(v, way + column.source_name))
            paths |= dict.fromkeys(map(spelled, found))
    sentences = [
        f"{path} is a list; for a table of its items, pass {as_flag('unnest', path)}"
        for path in list(paths)[:_MOST_LISTS]
    ]
    if objects:
        flag = as_flag("flatten", "")
        sentences.insert(0, f"for a column of each field in {listed(objects)}, pass {flag}")
    return sentences


def _is_compact_date(number: int) -> bool:
    try:
        return 1900 <= date(number // 10_000, number // 100 % 100, number % 100).year <= 2100
    except (ValueError, OverflowError):
        return False


def _sentence(what: str, demand: DemandedType) -> str:
    return f"{demand.column} looks like {what}; if so, pass {as_flag('type', str(demand))}"
