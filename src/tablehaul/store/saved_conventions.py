"""What a table's earlier files settled, and how a further file is read to fit the table."""

from sqlalchemy import Connection

from tablehaul.errors import TablehaulError
from tablehaul.infer.decision import Column
from tablehaul.messages import listed
from tablehaul.plan.column_names import snake_case
from tablehaul.plan.planning import sampled
from tablehaul.plan.table_plan import Plan
from tablehaul.records.base import Record
from tablehaul.store.catalog import DATETIME_KINDS, NUMBER_KINDS, Relation, Target
from tablehaul.store.database import quoted, run


class Habits(Record):
    date_order: str | None = None
    decimal_mark: str | None = None
    delimiter: str | None = None
    """A file with another was saved by another program, or for another country."""
    first_year: int | None = None
    untyped: tuple[str, ...] = ()
    """Columns that are text only because they have had no value."""

    def after(self, plan: Plan, made: set[str]) -> "Habits":
        """`made` are the columns whose type this load has chosen."""
        date_order, decimal_mark = plan.conventions
        filled = {column.name for column in plan.table_columns if column.has_values}
        blank = {
            c.name for c in plan.table_columns if c.type == "text" and not (c.wanted or c.declared)
        }
        earlier = self.like(plan)
        return Habits(
            date_order=date_order or earlier.date_order,
            decimal_mark=decimal_mark or earlier.decimal_mark,
            delimiter=plan.sources[-1].dialect.delimiter,
            first_year=plan.reading.first_year or self.first_year,
            untyped=tuple(sorted({*self.untyped, *(blank & made)} - filled)),
        )

    def like(self, plan: Plan) -> "Habits":
        """Those that can be expected of the plan's files."""
        is_alike = all(part.dialect.delimiter == self.delimiter for part in plan.sources)
        return self if is_alike else self.replace(date_order=None, decimal_mark=None)

    def checked(self, connection: Connection, target: Target, relation: Relation) -> "Habits":
        """Others may have written to the table."""

        def is_untyped(name: str) -> bool:
            query = f"SELECT FROM {target.sql} WHERE {quoted(name)} IS NOT NULL LIMIT 1"
            is_text = name in relation.columns and relation.columns[name].type == "text"
            return is_text and not run(connection, query).rowcount

        return self.replace(untyped=tuple(filter(is_untyped, self.untyped)))


def adapted(plan: Plan, habits: Habits, relation: Relation | None, table: str) -> Plan:
    """With the habits for what the file leaves in doubt, and with a relation's names and types."""
    habits = habits.like(plan)
    is_text = not any(part.is_converted for part in plan.parts)
    usual = [
        spelling for spelling in (habits.date_order, is_text and habits.decimal_mark) if spelling
    ]
    reading = plan.reading.model_copy(
        update={"first_year": plan.reading.first_year or habits.first_year}
    )
    changed = plan.replace(usual=usual, reading=reading)
    if relation:
        changed = _matched(changed, relation, habits, table)
    if changed == plan:
        return plan
    return sampled(
        changed.replace(columns=[column.replace(settled=False) for column in changed.columns])
    )


def _matched(plan: Plan, relation: Relation, habits: Habits, table: str) -> Plan:
    own = dict.fromkeys(column.name for column in plan.table_columns)
    names = {snake_case(name): name for name in relation.columns if name not in own}

    def match(column: Column) -> Column:
        name = column.name if column.name in relation.columns else names.get(column.name)
        if not name or column.name not in own:
            return column
        kind = relation.columns[name].kind
        if column.wanted or column.position < 0 or name in habits.untyped:
            return column.replace(name=name)
        if kind in NUMBER_KINDS or kind in DATETIME_KINDS:
            return column.replace(
                name=name, declared=None, expected="numeric" if kind in NUMBER_KINDS else kind
            )
        return column.replace(name=name, wanted=None if kind == "bool" else "text", declared=None)

    matched = plan.replace(
        columns=list(map(match, plan.columns)), extras=list(map(match, plan.extras))
    )
    if not any(
        column.name in relation.columns for column in matched.table_columns if column.position >= 0
    ):
        raise TablehaulError(
            f"{plan.name} has the columns {listed(own)}, and {table} has none of them: it has"
            f" {listed(relation.columns)}.",
            "Match them with --names or --rename, or load into another table.",
        )
    return matched
