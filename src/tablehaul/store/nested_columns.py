"""Fitting the columns of --flatten and --unnest, which come and go with the data, to a table's."""

from collections.abc import Iterable

from tablehaul.errors import TablehaulError
from tablehaul.infer.column import Column
from tablehaul.messages import Message, listed
from tablehaul.plan.column_names import snake_case
from tablehaul.plan.links import nesting_of
from tablehaul.plan.table_plan import Plan


def with_absent_fields(plan: Plan, loaded: dict[str, str], *, keeps_rows: bool) -> Plan:
    """Return the plan with empty columns for the fields that its objects or items no longer have.

    An object or an item is delivered whole, so a merge must not leave an earlier one's values.
    `loaded` has the table's columns, each with its name in the source.
    """
    nesting = nesting_of(plan)
    is_child = bool(nesting and nesting.parent)
    if not ((keeps_rows and not plan.picked) or (is_child and not plan.size)):
        return plan
    names = {snake_case(column.name) for column in (*plan.columns, *plan.extras)}
    objects = {_outermost(c.source_name) for c in plan.columns} if plan.reading.flatten else ()
    absent = [
        (name, source)
        for name, source in loaded.items()
        if snake_case(name) not in names and (is_child or _outermost(source) in objects)
    ]
    if not absent:
        return plan
    # An object that is null in every record is no new column.
    spread = {_outermost(source) for _, source in absent}
    columns = [
        c.with_hints(is_unnamed=True) if snake_case(c.source_name) in spread - {*loaded} else c
        for c in plan.columns
    ]
    columns += [
        Column(name=name, source_name=source, position=position)
        for position, (name, source) in enumerate(absent, len(columns))
    ]
    parts = [
        part.replace(fields=[*(part.fields or range(len(plan.columns))), *[None] * len(absent)])
        for part in plan.parts
    ]
    picked = plan.picked and [*plan.picked, *range(len(plan.columns), len(columns))]
    return plan.replace(columns=columns, parts=parts, picked=picked)


def check_flattened_names(plan: Plan, loaded: dict[str, str]) -> None:
    """Fail if `buyer.city` would fill the column of a key `buyer_city`, or the other way round."""
    for column in plan.columns if plan.reading.flatten else ():
        sources = {column.source_name, loaded.get(column.name, column.source_name)}
        sources.update(_names_in_files(plan, column))
        if len({"." in s for s in sources}) > 1 and len(set(map(snake_case, sources))) == 1:
            raise TablehaulError(
                f"{listed(sorted(sources))} would both fill the column {column.name}.",
                Message.of(
                    "Name the object's field with {--rename:{field}=NAME}.",
                    field=next(source for source in sources if "." in source),
                ),
            )


def _names_in_files(plan: Plan, column: Column) -> Iterable[str]:
    for part in plan.parts:
        field = part.fields[column.position] if part.fields else column.position
        if field is not None:
            yield part.table.all_names[field]


def _outermost(source_name: str) -> str:
    return snake_case(source_name.partition(".")[0])
