"""Connections to PostgreSQL, and its failures as tablehaul's errors."""

import json
import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from types import ModuleType
from typing import Any

import psycopg2
from psycopg2.extensions import cursor, parse_dsn
from sqlalchemy import (
    ClauseElement,
    Connection,
    CursorResult,
    Engine,
    NullPool,
    create_engine,
    event,
)
from sqlalchemy.dialects import postgresql
from sqlalchemy.exc import DBAPIError

from tablehaul.errors import TablehaulError, TransientError, UsageError
from tablehaul.messages import Message, MessageLike
from tablehaul.runtime.settings import settings
from tablehaul.store.postgres.cancellable import CancellableConnection
from tablehaul.store.postgres.sessions import describe_sessions

log = logging.getLogger(__name__)

# The same keys in the URL override these.
_DEFAULTS = {
    "application_name": "tablehaul",
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "6",
}
_ADDRESS_KEYS = (
    *(("host", "PGHOST"), ("hostaddr", "PGHOSTADDR"), ("port", "PGPORT")),
    *(("dbname", "PGDATABASE"), ("service", "PGSERVICE")),
    # A pooler may serve many servers at one address, and pick one by the user's name.
    ("user", "PGUSER"),
)
# These SQLSTATE prefixes mean a lost connection, a serialisation failure, a deadlock, too many
# connections, a lock timeout and a shutdown.
_TRANSIENT_CODES = ("08", "40001", "40P01", "53300", "55P03", "57P")
_LOST_CONNECTION = (psycopg2.OperationalError, psycopg2.InterfaceError, psycopg2.DatabaseError)
# A refusal to connect has no SQLSTATE, so it is recognised by libpq's text.
_REFUSED_LOGIN = re.compile("authentication failed|no password supplied|pg_hba")
_REFUSED_SETTING = re.compile(
    "does not exist|no such (database|user)|permission denied|not permitted|invalid|certificate"
)
_SNAPSHOT = """
    SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = iso_8601;
    SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex
"""
# These hold for one transaction at a time, since through a pooler the session is shared.
_TRANSACTION_SETTINGS = {
    # A role's limits are meant for its queries. They would end a large load or export.
    "statement_timeout": 0,
    "idle_in_transaction_session_timeout": 0,
    # Without these, the server would keep the locks of a client that has vanished for hours.
    "tcp_keepalives_idle": 30,
    "tcp_keepalives_interval": 10,
    "tcp_keepalives_count": 6,
}
_FIRST_WITH_TRANSACTION_TIMEOUT = 170_000
_DEPENDENTS_FIX = Message.of(
    "Drop or change what depends on the table, or load into another with {--table}."
)
_FIXES: dict[str, MessageLike] = {
    "22P05": "The database's encoding lacks that character: load into a database in UTF8.",
    "23": Message.of(
        "Correct the data or the table's constraint, or load into another with {--table}."
    ),
    "25006": "Only a query that changes nothing can be exported.",
    "2BP01": _DEPENDENTS_FIX,
    "42501": Message.of(
        "Grant that to the role in TABLEHAUL_DATABASE_URL, or choose another {--schema}."
    ),
    "53100": "Free some space on the database's disk.",
    "54000": Message.of(
        "With very many columns, {--floats} may help, or pick some with {--columns}."
    ),
    "54011": Message.of("Pick some of the columns with {--columns}."),
    "55P03": "Another session holds the table: end it, or raise TABLEHAUL_TIMEOUT.",
    "57014": "If that is the role's or the server's statement_timeout, raise it.",
}


def database_url() -> str:
    """Return the URL of the user's server, or else start the private server and return its URL."""
    if url := settings().database_url:
        return _without_driver(url.get_secret_value())
    return str(private_cluster().ensure_running())


def _without_driver(url: str) -> str:
    """Return a URL without SQLAlchemy's driver name, as in postgresql+psycopg2://.

    Users often have a URL in that spelling at hand.
    """
    return re.sub(r"^(postgres(?:ql)?)\+\w+://", r"\1://", url.strip())


def private_cluster() -> ModuleType:
    """Return the module that runs the private server, imported late because it is POSIX only."""
    if sys.platform == "win32":
        raise UsageError(
            "There is no private database on Windows.", "Set TABLEHAUL_DATABASE_URL, or use WSL2."
        )
    from tablehaul.servers import cluster

    return cluster


def connection_parameters(url: str) -> dict[str, Any]:
    """Return the libpq parameters in a URL, or fail without quoting it if it is malformed."""
    # libpq's own messages quote the URL, or the piece of a password that it took for a host.
    try:
        parameters = parse_dsn(url)
    except psycopg2.ProgrammingError:
        parameters = None
    if (
        parameters is None
        or re.search("^[^/]+@|^@", parameters.get("host", ""))
        or not re.fullmatch("[0-9,]*", parameters.get("port", ""))
        or ("@" in parameters.get("dbname", "") and "user" not in parameters)
    ):
        raise UsageError(
            "TABLEHAUL_DATABASE_URL is not a valid PostgreSQL URL.",
            "Write it as postgresql://user:password@host:5432/database, and percent-encode"
            " characters such as @, / and % in the password.",
        )
    return parameters


class Database:
    """The server at a URL, by default that of `database_url`."""

    def __init__(self, url: str | None = None) -> None:
        parameters = {
            **_DEFAULTS,
            **connection_parameters(_without_driver(url) if url else database_url()),
        }
        self.address = [parameters.get(key) or os.environ.get(name) for key, name in _ADDRESS_KEYS]
        """What tells it from the databases of other servers, without a password."""
        # Binary COPY sends text in this encoding.
        parameters["client_encoding"] = "UTF8"
        self._engine = _engine(
            frozenset(parameters.items()), tuple(self.address), settings().timeout
        )

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        """Yield a new connection, and translate the block's database errors into tablehaul's."""
        with translate_errors(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """Yield a connection in a read-only transaction that sees one state of the data.

        Its settings make PostgreSQL spell values exactly.
        """
        with self.connect() as connection:
            connection.execution_options(
                isolation_level="REPEATABLE READ", postgresql_readonly=True
            )
            try:
                run(connection, _SNAPSHOT)
                yield connection
            finally:
                connection.invalidate()  # It may be in the midst of a COPY, and cannot roll back.


@lru_cache(8)
def _engine(
    parameters: frozenset[tuple[str, Any]], address: tuple[str | None, ...], lock_timeout: float
) -> Engine:
    """Return the engine for a server, which keeps compiled statements but no connection.

    The address is only part of the cache's key, since libpq may take it from the environment.
    """
    engine = create_engine(
        "postgresql+psycopg2://",
        creator=lambda: _connect(dict(parameters)),
        poolclass=NullPool,
        hide_parameters=True,
        use_native_hstore=False,
        isolation_level="READ COMMITTED",
        # A database in SQL_ASCII takes any character in JSON, but not as an escape.
        json_serializer=partial(json.dumps, ensure_ascii=False),
    )
    event.listen(engine, "begin", partial(_prepare_transaction, lock_timeout))
    return engine


def _prepare_transaction(lock_timeout: float, connection: Connection) -> None:
    """Give a new transaction its settings, and have its waits for locks shown."""
    raw: Any = connection.connection.dbapi_connection
    raw.on_slow_statement = None
    if raw.autocommit:
        return
    values = {**_TRANSACTION_SETTINGS, "lock_timeout": max(1, int(lock_timeout * 1000))}
    if raw.server_version >= _FIRST_WITH_TRANSACTION_TIMEOUT:
        values["transaction_timeout"] = 0
    statements = "".join(f"SET LOCAL {name} = {value}; " for name, value in values.items())
    pid = run(connection, f"{statements} SELECT pg_backend_pid()").scalar_one()
    raw.on_slow_statement = partial(_show_blockers, connection.engine, lock_timeout, pid)


def _show_blockers(engine: Engine, lock_timeout: float, pid: int) -> None:
    """Log the sessions for whose locks the server's process with this id waits, if any."""
    with suppress(TablehaulError), translate_errors(), engine.connect() as connection:
        if who := describe_sessions(connection, f"SELECT unnest(pg_blocking_pids({pid}))"):
            log.warning("Waiting up to %g s for a lock held by %s", lock_timeout, who)


def _connect(parameters: dict[str, Any]) -> Any:
    """Return a psycopg2 connection. A failure is transient unless a login or setting is refused."""
    try:
        return psycopg2.connect(connection_factory=CancellableConnection, **parameters)
    except psycopg2.OperationalError as error:
        reason = " ".join(str(error).strip().splitlines()[0].split())
    what = f"Cannot connect to PostgreSQL: {reason}."
    if _REFUSED_LOGIN.search(reason):
        raise TablehaulError(what, "Check the user and password in TABLEHAUL_DATABASE_URL.")
    if _REFUSED_SETTING.search(reason):
        raise TablehaulError(what, "Check TABLEHAUL_DATABASE_URL.")
    raise TransientError(what, "Check that the server runs, and TABLEHAUL_DATABASE_URL.")


@contextmanager
def translate_errors() -> Iterator[None]:
    """Turn the block's database errors into tablehaul's, with a fix where one is known."""
    try:
        yield
    except (DBAPIError, psycopg2.Error) as wrapped:
        error = wrapped.orig if isinstance(wrapped, DBAPIError) else wrapped
        assert isinstance(error, psycopg2.Error)
        code = error.pgcode or ""
        message = error.diag.message_primary or str(error).strip().partition("\n")[0]
        what = "\n".join(filter(None, [f"PostgreSQL: {message}.", error.diag.message_detail]))
        is_lost = not code and type(error) in _LOST_CONNECTION
        if is_lost or code.startswith(_TRANSIENT_CODES):
            raise TransientError(
                what, _FIXES.get(code, "Check the server, and run again.")
            ) from error
        if code == "0A000" and " used " in message:  # The code stands for much else too.
            raise TablehaulError(what, _DEPENDENTS_FIX) from error
        raise TablehaulError(what, _FIXES.get(code) or _FIXES.get(code[:2], "")) from error


def sql_of(query: ClauseElement) -> str:
    """Return a query as SQL, with its values written out."""
    dialect = postgresql.dialect()  # type: ignore[no-untyped-call]
    return str(query.compile(dialect=dialect, compile_kwargs={"literal_binds": True}))


def sqlstate(error: TablehaulError) -> str | None:
    """Return PostgreSQL's code for an error that `translate_errors` raised."""
    return getattr(error.__cause__, "pgcode", None)


def quoted(*names: str) -> str:
    """Return the names as quoted SQL identifiers, joined by dots."""
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def literal(text: str) -> str:
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def first_characters(text: str, count: int) -> str:
    """Return the SQL for the start of a text expression, cut between two characters.

    A database in SQL_ASCII counts bytes, so there the last character may be cut, and is dropped.
    """
    start, last = f"left({text}, {count})", literal(r"[\xc0-\xff][\x80-\xbf]*$")
    return (
        f"CASE WHEN getdatabaseencoding() = 'SQL_ASCII' AND octet_length({text}) > {count}"
        f" THEN regexp_replace({start}, {last}, '') ELSE {start} END"
    )


def run(connection: Connection, statement: str) -> CursorResult[Any]:
    """Execute a statement without parameters, so that % and : in its names mean nothing special."""
    return connection.exec_driver_sql(statement, execution_options={"no_parameters": True})


def commit_durably(connection: Connection) -> None:
    """Have this transaction's commit wait for the disk, so that no crash can take it back."""
    run(
        connection,
        "SELECT set_config('synchronous_commit', 'on', true)"
        " WHERE current_setting('synchronous_commit') = 'off'",
    )


def raw_cursor(connection: Connection) -> cursor:
    """Return psycopg2's own cursor, which COPY needs."""
    return connection.connection.cursor()  # type: ignore[return-value]
