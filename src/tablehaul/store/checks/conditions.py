"""Which of a source's tables a general --check is for. PostgreSQL resolves its names."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from psycopg2.errorcodes import UNDEFINED_COLUMN, UNDEFINED_TABLE
from sqlalchemy import Connection

from tablehaul.errors import TablehaulError, TransientError
from tablehaul.messages import joined
from tablehaul.options import LoadOptions
from tablehaul.plan.column_names import snake_case
from tablehaul.plan.links import nesting_of
from tablehaul.plan.table_options import applies_nowhere
from tablehaul.plan.table_plan import Plan
from tablehaul.store.postgres import catalog
from tablehaul.store.postgres.catalog import Target
from tablehaul.store.postgres.database import Database, quoted, sqlstate
from tablehaul.store.postgres.user_sql import check_query

Options = TypeVar("Options", bound=LoadOptions)


def with_conditions(
    by_table: Mapping[str, Options], plans: Mapping[str, Plan], conditions: Sequence[str]
) -> dict[str, Options]:
    """Keep each of the general `conditions` only for the tables that have all its columns.

    They come first in each table's list, before the table's own.
    """
    if len(plans) == 1 or not conditions:
        return dict(by_table)
    narrowed, used = {}, set()
    with Database().connect() as connection:
        for table, options in by_table.items():
            rows = _empty_rows(
                connection, Target(schema_name=options.schema, name=table), plans[table]
            )
            found = [text for text in conditions if _resolves(connection, rows, text)]
            own = options.checks.check[len(conditions) :]
            narrowed[table] = options.with_values(check=found + own)
            used.update(found)
    may_lack = any(nesting and nesting.is_empty for nesting in map(nesting_of, plans.values()))
    unused = [text for text in dict.fromkeys(conditions) if text not in used]
    if unused and not may_lack:
        error = applies_nowhere("check", unused, plans)
        error.fix = joined(error.fix, " A table in a subquery must exist already.")
        raise error
    return narrowed


def check_condition(connection: Connection, rows: str, condition: str) -> None:
    """Fail unless a condition on `rows` is whole, so that it cannot close brackets around it."""
    check_query(connection, f"SELECT FROM {rows} WHERE\n{condition}")


def _empty_rows(connection: Connection, target: Target, plan: Plan) -> str:
    """Return SQL for no rows with the plan's columns, also as an existing table spells them."""
    types = {column.name: column.type.name for column in plan.table_columns}
    if relation := catalog.describe(connection, target):
        types |= {n: types[snake_case(n)] for n in relation.columns if snake_case(n) in types}
    values = ", ".join(f"NULL::{kind} AS {quoted(name)}" for name, kind in types.items())
    return f"(SELECT {values} LIMIT 0) AS {quoted(target.name)}"


def _resolves(connection: Connection, rows: str, condition: str) -> bool:
    """Return False if a name is unknown. Any other fault is left for the check to report."""
    try:
        check_condition(connection, rows, condition)
    except TransientError:
        raise
    except TablehaulError as error:
        return sqlstate(error) not in (UNDEFINED_COLUMN, UNDEFINED_TABLE)
    return True
