"""The commands. Each imports what it needs late, so that --help answers at once."""

import io
import os
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, CycloptsError, Parameter
from pydantic import Field

from tablehaul.cli.parameters import taking
from tablehaul.errors import TablehaulError, UsageError, stating
from tablehaul.fetch.address import shown
from tablehaul.options import IngestOptions, Options
from tablehaul.phrases import printable
from tablehaul.settings import settings

app = App(
    name="tablehaul",
    help="Turn the address of a dataset into typed PostgreSQL tables and Parquet files.",
    default_parameter=Parameter(negative=()),
)


class Output(Options):
    """What the command prints."""

    json_: bool = Field(default=False, alias="json")
    """Print the result as one JSON object."""
    log_level: Literal["debug", "info", "warning", "error"] | None = None
    """The least important log lines to show. Unset: info, but warning on a terminal, where
    progress bars take their place."""
    log_file: Path | None = None
    """Append the log lines to this file as well."""
    verbose: bool = False
    """Show tracebacks."""


@app.command
@taking(IngestOptions, Output)
def ingest(options: IngestOptions, output: Output) -> None:
    """Load a dataset into PostgreSQL tables, and write each as Parquet."""
    from tablehaul.cli.logs import reporting
    from tablehaul.cli.process import importing, keep_prefect_at_home
    from tablehaul.cli.summary import summary

    keep_prefect_at_home()
    with reporting(output.log_level, output.log_file, verbose=output.verbose) as imported:
        with importing():
            from tablehaul.flows.ingest import ingest as flow

        imported()
        report = flow(**options.model_dump(exclude_defaults=True))
    print(summary(report, as_json=output.json_))


@app.command
def sql(query: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None, /) -> None:
    """Run SQL in the database, or open psql there.

    Args:
        query: The SQL. Unset: standard input, or on a terminal, psql.
    """
    from tablehaul.cli.sql import open_psql, print_result

    if query is None and sys.stdin.isatty():
        open_psql()
    else:
        print_result(sys.stdin.read() if query is None else query)


@app.command
def url() -> None:
    """Print the database's address, for psql or pgcli."""
    from tablehaul.store.database import database_url

    print(database_url())


@app.command
def down() -> None:
    """Stop the private database. Its data is kept."""
    stopped = False
    if sys.platform != "win32":
        from tablehaul.store.cluster import stop

        stopped = stop()
    print("Stopped the private database." if stopped else "The private database is not running.")


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with stating(""):
            _dispatch(arguments)
    except TablehaulError as error:
        if "--verbose" in arguments:
            traceback.print_exc()
        print("\n".join(map(printable, f"Error: {error}".split("\n"))), file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        print("Interrupted. Each table has all its old rows, or all its new.", file=sys.stderr)
        return 130
    except Exception as error:
        if "--verbose" in arguments:
            raise
        what = printable(f"{type(error).__name__}: {error}")
        print(f"Unexpected error: {what}\n--verbose shows where it arose.", file=sys.stderr)
        return 1
    return 0


def _dispatch(arguments: Sequence[str]) -> None:
    try:
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        message = str(error)
        for argument in arguments:
            message = message.replace(argument, shown(argument))
        raise UsageError(message, "--help lists the options.") from None
    settings()
    try:
        command(*bound.args, **bound.kwargs)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
