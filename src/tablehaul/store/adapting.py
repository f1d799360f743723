"""Reading a delivery as its table's earlier ones were read, and recording how it was."""

from sqlalchemy import Connection

from tablehaul.errors import TablehaulError
from tablehaul.infer.column import Column
from tablehaul.infer.convention import NESTED
from tablehaul.infer.marks import MISSING_MARKERS, ZERO_DATES
from tablehaul.messages import Message, listed
from tablehaul.options import LoadOptions, Reading
from tablehaul.plan.column_names import snake_case
from tablehaul.plan.conventions import Conventions
from tablehaul.plan.table_plan import Plan
from tablehaul.store import ledger
from tablehaul.store.ledger import Entry
from tablehaul.store.postgres import catalog
from tablehaul.store.postgres.catalog import DATETIME_KINDS, Relation, TableColumn, Target
from tablehaul.store.postgres.database import Database, literal, quoted, run

# The type to read values as, for a table's column of one of these kinds.
_EXPECTED_TYPES = {
    **dict.fromkeys(("int2", "int4", "int8"), "bigint"),
    **dict.fromkeys(("float4", "float8"), "double precision"),
    **{kind: kind for kind in ("numeric", *DATETIME_KINDS)},
    "bool": "boolean",
}
_NO_VALUES = ", ".join(map(literal, sorted({"", *MISSING_MARKERS, *ZERO_DATES})))


class Adapter:
    """The fitting of one delivery to an existing table, whose latest load is `previous`."""

    def __init__(
        self, relation: Relation, previous: Entry | None, options: LoadOptions, *, keeps_rows: bool
    ) -> None:
        self._relation = relation
        self._previous = previous
        self._options = options
        self._keeps_rows = keeps_rows

    def conventions(self, connection: Connection, target: Target, plan: Plan) -> Conventions:
        """Return the saved conventions that hold for the plan."""
        saved, columns = _saved(self._previous), self._relation.columns

        def is_untyped(name: str) -> bool:
            if name not in columns or columns[name].type != "text":
                return False
            has_value = f"lower(btrim({quoted(name)})) NOT IN ({_NO_VALUES})"
            query = f"SELECT FROM {target.sql} WHERE {has_value} LIMIT 1"
            is_hidden = self._relation.hides_rows
            return not (self._keeps_rows and (is_hidden or run(connection, query).rowcount))

        found = saved.replace(
            columns={name: own for name, own in saved.columns.items() if name in columns},
            untyped=tuple(filter(is_untyped, saved.untyped)),
        )
        if self._starts_afresh(plan):
            found = found.forgotten()
        return found.for_style(plan.style).replace(
            source=plan.origin and _source_conventions(saved, self._options, plan.source_style)
        )

    def adapt(self, plan: Plan, conventions: Conventions, table: str) -> Plan:
        """Return the plan with the table's conventions and types. If rows stay, its names too."""
        plan = conventions.named(plan, self._relation.columns)
        if self._keeps_rows:
            plan = with_table_names(plan, self._relation, table)
        types = {}
        for column in plan.columns if self._keeps_rows or not self._starts_afresh(plan) else ():
            if existing := self._relation.columns.get(column.name):
                is_nested = NESTED in conventions.columns.get(column.name, {}) and not plan.style
                types[column.name] = _expected_type(column, existing, is_nested=is_nested)
        earlier = None if self._keeps_rows else _earlier_reading(self._previous)
        return conventions.apply(plan, types, earlier)

    def _starts_afresh(self, plan: Plan) -> bool:
        """Return whether the user has asked for other types, by --retype or by a new transform."""
        is_new_function = _saved(self._previous).function != _function(plan)
        is_new_result = bool(self._previous) and is_new_function and not self._keeps_rows
        return self._options.reading.retype or is_new_result


def adapt_source(plan: Plan, target: Target, options: LoadOptions) -> Plan:
    """Return the plan that reads a transform's source as the table's earlier loads did."""
    with Database().connect() as connection:
        relation = catalog.describe(connection, target)
        previous = ledger.latest_load(connection, relation.oid) if relation else None
    saved = _source_conventions(_saved(previous), options, plan.style)
    plan = saved.named(plan, saved.types)
    return saved.apply(plan, saved.types, _earlier_reading(previous)) if saved.types else plan


def learned(
    conventions: Conventions, plan: Plan, options: LoadOptions, typed_columns: set[str]
) -> Conventions:
    """Return the conventions after a load, which has chosen the types of `typed_columns`."""
    source = None
    if origin := plan.origin:
        source = conventions.source or Conventions(style=plan.source_style)
        types = {c.name: c.type.name for c in origin.columns if not c.type.is_open}
        source = source.after(origin.columns, origin.reading, set())
        source = source.replace(types=source.types | types)
    found = conventions.after(plan.table_columns, plan.reading, typed_columns)
    pages = tuple(sorted({table.text.code_page for table in plan.in_code_pages}))
    # Another guess that happens to give the same text settles nothing.
    if pages and (options.force or options.reading.encoding or not found.code_pages):
        found = found.replace(code_pages=pages)
    for widths in plan.unnamed_widths.values():
        if any(widths) or len(widths) != len(found.widths):
            found = found.replace(widths=widths)
    return found.replace(style=plan.style, source=source, function=_function(plan))


def with_table_names(plan: Plan, relation: Relation, table: str) -> Plan:
    """Give the plan's columns the names of the table's, or fail if it has none of them."""
    plan = Conventions().named(plan, relation.columns)
    own = dict.fromkeys(column.name for column in plan.table_columns)
    names = {snake_case(name): name for name in relation.columns if name not in own}

    def match(column: Column) -> Column:
        is_other = column.name in own and column.name not in relation.columns
        return column.replace(name=names.get(column.name, column.name)) if is_other else column

    columns, extras = list(map(match, plan.columns)), list(map(match, plan.extras))
    matched = plan.replace(columns=columns, extras=extras)
    if not any(c.name in relation.columns for c in matched.table_columns if c.position >= 0):
        raise TablehaulError(
            f"{plan.name} has the columns {listed(own)}, and {table} has none of them: it has"
            f" {listed(relation.columns)}.",
            Message.of("Match them with {--names} or {--rename}, or load into another table."),
        )
    return matched


def _expected_type(column: Column, existing: TableColumn, *, is_nested: bool) -> str:
    """Return the type to read a column as. PostgreSQL casts text to the types that are left."""
    is_native = existing.type == column.type.name or (is_nested and existing.type == "jsonb")
    return _EXPECTED_TYPES.get(existing.kind, existing.type if is_native else "text")


def _saved(previous: Entry | None) -> Conventions:
    return Conventions(**previous.habits or {}) if previous else Conventions()


def _source_conventions(saved: Conventions, options: LoadOptions, style: str) -> Conventions:
    source = None if options.reading.retype else saved.source
    return (source or Conventions()).for_style(style)


def _earlier_reading(previous: Entry | None) -> Reading:
    return Reading.model_construct(
        **(previous.options or {}).get("reading", {}) if previous else {}
    )


def _function(plan: Plan) -> str:
    return plan.origin.function if plan.origin else ""
