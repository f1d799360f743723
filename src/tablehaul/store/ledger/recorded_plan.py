"""A plan as the JSON of the ledger's column `plan`.

The fields of `Column` are part of the ledger's format: renaming one takes a migration.
"""

from typing import Any, NamedTuple

from pydantic import TypeAdapter

from tablehaul.infer.column import Column
from tablehaul.options import Reading
from tablehaul.plan.links import family_key, nesting_of
from tablehaul.plan.table_plan import Plan

_COLUMNS = TypeAdapter(list[Column])
# Paths into the cache and the files' records are left out.
_TABLE_FIELDS = {
    *("name", "sha256", "lines_above", "lines_aside", "title", "set_aside"),
    *("opening", "start", "end"),
}


class RecordedFamily(NamedTuple):
    children: dict[str, str]
    """The path of each list of --unnest, by the name of its table."""
    key: list[str]
    """The columns that they are linked by, or none for generated ids."""


def plan_record(plan: Plan) -> dict[str, Any]:
    """Return what the ledger keeps of a plan."""
    left_out = {"parts", "origin", "copies", "known_files"}
    record = plan.model_dump(mode="json", exclude=left_out)
    if (nesting := nesting_of(plan)) and nesting.children:
        key = family_key(plan) if nesting.key else []
        record["family"] = RecordedFamily(nesting.children, key)._asdict()
    return record | {
        "title": plan.title,
        "parts": [table.model_dump(include=_TABLE_FIELDS) for table in plan.source_tables],
    }


def recorded_family(record: dict[str, Any]) -> RecordedFamily | None:
    return RecordedFamily(**record["family"]) if "family" in record else None


def recorded_plan(record: dict[str, Any]) -> Plan:
    """Return a recorded load's plan, without any files."""
    empty: dict[str, Any] = {"key": "", "parts": [], "columns": [], "extras": [], "warnings": []}
    plan = Plan(name=record["name"], findings=record["findings"], reading=Reading(), **empty)
    return with_recorded_columns(plan, record)


def with_recorded_columns(plan: Plan, record: dict[str, Any]) -> Plan:
    """Return the plan's files with the columns and the chunks that a recorded load had."""
    return plan.replace(
        **{key: _COLUMNS.validate_python(record[key]) for key in ("columns", "extras")},
        **{key: record[key] for key in ("picked", "constants", "examined", "chunk_bytes")},
        bad_rows=dict(sorted(record["bad_rows"].items())),
    )


def recorded_table_columns(record: dict[str, Any]) -> dict[str, str]:
    """Return the columns that a recorded load took from its source, with their names there."""
    columns = [record["columns"][position] for position in record["picked"]] or record["columns"]
    return {c["name"]: c["source_name"] for c in columns if not c["type"]["is_absent"]}


def recorded_extra_columns(record: dict[str, Any]) -> set[str]:
    """Return the columns that a recorded load added to its source's."""
    flags = filter(None, (column.get("flags") for column in record["columns"]))
    return {column["name"] for column in (*record["extras"], *flags)}
