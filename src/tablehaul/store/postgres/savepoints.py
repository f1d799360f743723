"""Savepoints that leave no subtransaction behind."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

from tablehaul.store.postgres.database import run


@contextmanager
def savepoint(connection: Connection) -> Iterator[None]:
    """Undo the block if it fails, and let the transaction go on.

    SQLAlchemy's `begin_nested` keeps a savepoint that it has rolled back to. Rows that are written
    afterwards would get another `xmin` than the load's, and pass for someone's edits.
    """
    run(connection, "SAVEPOINT attempt")
    try:
        yield
    except Exception:
        with suppress(SQLAlchemyError):  # The connection may be gone.
            run(connection, "ROLLBACK TO attempt; RELEASE attempt")
        raise
    run(connection, "RELEASE attempt")
