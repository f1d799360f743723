"""`tablehaul sql`: a query's result as a table, or psql."""

import os

from psycopg2.extensions import make_dsn
from rich.cells import cell_len

from tablehaul.errors import UsageError
from tablehaul.phrases import counted, printable
from tablehaul.store.database import connection_parameters, database_url
from tablehaul.store.programs import psql
from tablehaul.store.query import execute

_MAX_PADDED_WIDTH = 60


def open_psql() -> None:
    parameters = connection_parameters(database_url())
    # On the command line, other users could read it.
    if password := parameters.pop("password", None):
        os.environ["PGPASSWORD"] = password
    program = psql()
    os.execv(program, [program, make_dsn(**parameters)])


def print_result(statement: str) -> None:
    if not statement.strip():
        raise UsageError("There is no SQL to run.", "Try: tablehaul sql 'select 1'")
    widths: list[int] = []
    count = 0
    for page in execute(statement):
        if isinstance(page, str):
            print(page)
            return
        rows = [[printable(cell or "") for cell in row] for row in page.rows]
        if not widths:
            names = list(map(printable, page.names))
            columns = zip(names, *rows, strict=True)
            widths = [min(max(map(cell_len, cells)), _MAX_PADDED_WIDTH) for cells in columns]
            print(_line(names, widths), "-+-".join("-" * width for width in widths), sep="\n")
        for row in rows:
            print(_line(row, widths))
        count += len(rows)
    print(f"({counted(count, 'row')})")


def _line(cells: list[str], widths: list[int]) -> str:
    padded = (
        cell + " " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True)
    )
    return " | ".join(padded).rstrip()
