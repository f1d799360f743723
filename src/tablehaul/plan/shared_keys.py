"""One type for each key column across a source's tables, so that they join.

A table's types come from its own values. So `fare_id` would be text where one fare is called "A",
and bigint in a table that happens to use only the numbered fares.
"""

import re
from collections import defaultdict
from collections.abc import Collection

from tablehaul.columnar.column_types import INTEGER_TYPES
from tablehaul.infer.column import Column, ColumnType
from tablehaul.plan.links import added_columns
from tablehaul.plan.planning import sample_types
from tablehaul.plan.table_plan import Plan

# A bare `id` or `code` is left out, since it means something else in each table.
_KEY_NAME = re.compile(
    r".+_(id|key|code|no|nr|num|number|ref)|(.+_)?(sku|isbn|zip|zipcode|postcode|fips)"
)
_BARE_NAME = re.compile("id|key|code|no|nr|num|number|ref|name")
# As text, dates would still be spelled in each file's own way, so only numbers give up their type.
_NUMBERS = (*INTEGER_TYPES, "numeric")


def shared_key_types(plans: dict[str, Plan], *, are_all: bool = True) -> dict[str, str]:
    """Return the type of each key column that these final plans have values for, by its name.

    Unless they `are_all` of the source's, only a column's name can show that it is a key.
    """
    by_name = defaultdict(list)
    for plan in plans.values():
        for column in plan.loaded_columns:
            if column.statistics.has_values and column.name not in added_columns(plan):
                by_name[column.name].append(column)
    shared = {}
    for name, columns in by_name.items():
        types = {column.type.name for column in columns}
        is_key = _has_key_name(name, columns, plans) or (are_all and _are_like_codes(columns))
        if is_key and (len(types) == 1 or "text" in types):
            shared[name] = "text" if "text" in types else types.pop()
    return shared


def differing_keys(
    plan: Plan, shared: dict[str, str], *, keeps_rows: bool = False
) -> dict[str, str]:
    """Return the `shared` types that a final plan's columns do not have, but can take."""
    found = {}
    for column in plan.loaded_columns:
        own, other = column.type.name, shared.get(column.name)
        if other in (None, own) or _is_fixed(plan, column, keeps_rows):
            continue
        is_open = not (column.statistics.has_values or column.hints.expected)
        if (other == "text" and own in _NUMBERS) or is_open:
            found[column.name] = str(other)
    return found


def with_key_types(plan: Plan, shared: dict[str, str], *, keeps_rows: bool = False) -> Plan:
    """Return a provisional plan whose key columns will get the `shared` types where they can."""

    def adapt(column: Column) -> Column:
        kind = shared.get(column.name)
        if not kind or _is_fixed(plan, column, keeps_rows):
            return column
        if column.hints.expected and kind != "text":
            return column
        if kind == "text" and column.type.name not in ("text", *_NUMBERS):
            return column
        hint = {"wanted": "text"} if kind == "text" else {"declared": kind}
        return column.with_hints(expected=None, **hint).replace(type=ColumnType())

    columns = list(map(adapt, plan.columns))
    return plan if columns == plan.columns else sample_types(plan.replace(columns=columns))


def _is_fixed(plan: Plan, column: Column, keeps_rows: bool) -> bool:
    is_given = column.hints.wanted or column.name in added_columns(plan)
    return bool(is_given or (column.hints.expected and keeps_rows))


def _are_like_codes(columns: list[Column]) -> bool:
    """Return whether the columns hold codes of one length: 10001 and 00501, but not 1 and 01."""
    return any(c.type.is_code for c in columns) and len(set(map(_least_length, columns))) == 1


def _has_key_name(name: str, columns: list[Column], tables: Collection[str]) -> bool:
    """Return whether columns of this name hold the same kind of key in every table."""
    if any(column.hints.is_key for column in columns) and not _BARE_NAME.fullmatch(name):
        return True
    # The column customerid goes with the table customers.
    is_tables_id = name.endswith("id") and any(name[:-3] in table for table in tables)
    return bool(_KEY_NAME.fullmatch(name)) or (is_tables_id and len(name) > 5)


def _least_length(column: Column) -> int:
    """Return how many characters the shortest text, or the least number, of a column has."""
    least = column.statistics.bounds[0] if column.statistics.bounds else "0"
    return int(least) if column.type.name == "text" else len(least)
