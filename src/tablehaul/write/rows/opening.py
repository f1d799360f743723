"""The opening of a table or a query, in tablehaul's database or in another."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

from tablehaul.errors import TransientError, UsageError
from tablehaul.store.postgres.database import Database, run
from tablehaul.write.rows.base import Rows
from tablehaul.write.rows.other_databases import SqlAlchemyRows, sqlalchemy_connection
from tablehaul.write.rows.postgres import PostgresRows

_ATTEMPTS = 3
# The catalog as the snapshot has it, against the files and names that the tables have now.
_REWRITTEN = """
    SELECT FROM pg_locks LEFT JOIN pg_class c ON c.oid = relation
    WHERE pid = pg_backend_pid() AND locktype = 'relation' AND (c.oid IS NULL
        OR relkind IN ('r', 'm') AND (relfilenode NOT IN (0, pg_relation_filenode(c.oid))
            OR quote_ident(relname) <> (pg_identify_object(c.tableoid, c.oid, 0)).name))
"""


@contextmanager
def database_rows(
    table: str | None,
    query: str | None = None,
    *,
    order_by: list[str] | None = None,
    source_names: bool = False,
    variable: str | None = None,
) -> Iterator[Rows]:
    """Yield the rows of a table or a query, from one snapshot.

    `variable` names an environment variable that holds the URL of another database to read.
    """
    url = os.environ.get(variable, "").strip() if variable else None
    if variable and not (url or "").startswith("postgres"):
        try:
            parsed = make_url(url or "")
        except (ArgumentError, ValueError):
            raise UsageError(
                f"The variable {variable} is not set to a SQLAlchemy URL.",
                "Set it to one such as sqlite:///shop.db.",
            ) from None
        with sqlalchemy_connection(parsed, variable) as connection:
            yield SqlAlchemyRows(connection, table, query, order_by or [])
    else:
        with postgres_rows(url, table, query, order_by or [], source_names=source_names) as rows:
            yield rows


@contextmanager
def postgres_rows(
    url: str | None,
    table: str | None,
    query: str | None,
    order_by: list[str],
    *,
    source_names: bool,
) -> Iterator[PostgresRows]:
    """Yield the rows of a table or a query in PostgreSQL.

    A table that is truncated, rewritten or created after a snapshot was taken looks empty in it.
    One that is swapped in has no entries in its ledger. That can happen while its lock is waited
    for, and a new snapshot is then taken.
    """
    for _ in range(_ATTEMPTS):
        with Database(url).snapshot() as connection:
            rows = PostgresRows(connection, table, query, order_by, source_names=source_names)
            if not run(connection, _REWRITTEN).rowcount:
                yield rows
                return
    raise TransientError("A table was rewritten each time that it was to be read.", "Run again.")
