"""The commands. Each imports what it needs late, so that --help is quick."""

import io
import logging
import math
import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from json import dumps
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, CycloptsError, Parameter, validators
from pydantic import Field

from tablehaul.cli.parameters import parameters_from
from tablehaul.cli.prefect_home import set_prefect_home
from tablehaul.cli.summary import summary_text
from tablehaul.errors import TablehaulError, UsageError, data_state
from tablehaul.fetch.address import redact_url
from tablehaul.messages import as_flag, printable
from tablehaul.options import (
    ExportOptions,
    IngestOptions,
    Options,
    ProfileOptions,
    SplitOptions,
    SyncOptions,
    UpOptions,
)
from tablehaul.report import DatasetsFailed
from tablehaul.runtime.process import gc_paused, use_system_allocator
from tablehaul.runtime.settings import home_folder, settings

app = App(
    name="tablehaul",
    help="Turn the address of a dataset into typed PostgreSQL tables and Parquet files.",
    default_parameter=Parameter(negative=()),
)


class DisplayOptions(Options):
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
@parameters_from(IngestOptions, DisplayOptions)
def ingest(options: IngestOptions, output: DisplayOptions) -> None:
    """Load a dataset into PostgreSQL tables, and write each as Parquet."""
    from tablehaul.fetch.checksums import hash_in_background

    # Importing Prefect leaves a processor idle for a second or two, which the checksum can use.
    with hash_in_background(Path(options.sources[0])):
        report = _run_flow("ingest", options, output)
    print(summary_text(report, as_json=output.json_))


class PreviewOptions(Options):
    """What the command shows and saves."""

    rows: Annotated[int, Field(ge=0)] = 5
    """How many rows to preview."""
    save: Path | None = None
    """Add the findings to this datasets.yaml, to edit and pin."""


@app.command
@parameters_from(IngestOptions, PreviewOptions, DisplayOptions)
def inspect(options: IngestOptions, preview: PreviewOptions, output: DisplayOptions) -> None:
    """Show what ingest would do with the same options. It needs no database and no Prefect."""
    from tablehaul.cli.inspection import inspection_text
    from tablehaul.cli.logs import terminal_output
    from tablehaul.plan import inspection

    with terminal_output(
        output.log_level or "warning", output.log_file, verbose=output.verbose
    ) as install_handlers:
        install_handlers()
        report, plans = inspection.inspect(options, preview.rows)
    print(summary_text(report, as_json=True) if output.json_ else inspection_text(report))
    if preview.save:
        from tablehaul.datasets.save_entry import save_entries

        if save_entries(preview.save, options, plans):
            note = f"{preview.save} has a login or a query in a URL, so only you can read it."
            print(printable(note), file=sys.stderr)


@app.command
@parameters_from(ExportOptions, DisplayOptions)
def export(options: ExportOptions, output: DisplayOptions) -> None:
    """Write a table, a view or a query to Parquet, CSV or TSV."""
    print(summary_text(_run_flow("export", options, output), as_json=output.json_))


@app.command
@parameters_from(SplitOptions, DisplayOptions)
def split(options: SplitOptions, output: DisplayOptions) -> None:
    """Split a table into train and test files."""
    print(summary_text(_run_flow("split", options, output), as_json=output.json_))


@app.command
@parameters_from(ProfileOptions)
def profile(options: ProfileOptions) -> None:
    """Write an HTML page about each column of a table."""
    from tablehaul.plan.column_names import snake_case
    from tablehaul.write.files.destination import display_name, open_draft
    from tablehaul.write.profile.page import check_is_profile, render_page
    from tablehaul.write.profile.profiler import profile_of

    place = options.to or f"{snake_case(options.table)}-profile.html"
    if not options.to:
        check_is_profile(Path(place))
    page = render_page(profile_of(options.table))
    with open_draft(place) as draft:
        draft.path.write_text(page, encoding="utf-8")
    print(printable(display_name(place)))


class DryRunOptions(Options):
    """Whether the command only checks."""

    dry_run: bool = False
    """Check the file and its variables, and say what would run. It needs no server."""


@app.command
@parameters_from(SyncOptions, DryRunOptions, DisplayOptions)
def sync(options: SyncOptions, trial: DryRunOptions, output: DisplayOptions) -> None:
    """Load the datasets that are listed in datasets.yaml."""
    if trial.dry_run:
        from tablehaul.cli.dry_run import print_dry_run

        print_dry_run(options, as_json=output.json_)
        return
    try:
        print(summary_text(_run_flow("sync", options, output), as_json=output.json_))
    except DatasetsFailed as error:
        if error.report.tables or output.json_:
            print(summary_text(error.report, as_json=output.json_))
        raise


def _run_flow(name: str, options: Options, output: DisplayOptions) -> Any:
    """Import the flow of this name, run it with logs and progress shown, and return its report."""
    from tablehaul.cli.logs import terminal_output

    set_prefect_home()
    use_system_allocator()
    with terminal_output(
        output.log_level, output.log_file, verbose=output.verbose
    ) as install_handlers:
        with gc_paused():
            flow = getattr(import_module(f"tablehaul.flows.{name}"), name)
        install_handlers()
        return flow.call(as_flag, **options.model_dump(exclude_defaults=True))


@app.command
def status(*, check: bool = False, json: bool = False) -> None:
    """Show how each dataset's and table's last run ended, how fresh it is, and the service's state.

    Args:
        check: Exit with 1 if anything is failing or stale.
        json: Print it as one JSON object.
    """
    from tablehaul.cli.status import print_status

    print_status(as_json=json, must_be_ok=check)


@app.command
def drop(table: str, /, *, yes: bool = False) -> None:
    """Delete a table, its entries in the ledger, its kept versions and its default Parquet file.

    Args:
        table: The table.
        yes: Do not ask.
    """
    from tablehaul.cli.status import drop

    drop(table, is_confirmed=yes)


@app.command
def rollback(table: str, /, *, yes: bool = False, force: bool = False) -> None:
    """Put back the rows and the Parquet file that a table had before its last load.

    Args:
        table: The table. Those that were loaded with it are rolled back too.
        yes: Do not ask.
        force: Do so even if the table was edited since, and lose those edits.
    """
    from tablehaul.cli.rollback import roll_back

    roll_back(table, is_confirmed=yes, loses_edits=force)


@app.command
def runs(
    table: str | None = None,
    /,
    *,
    limit: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 10,
    json: bool = False,
) -> None:
    """Show the latest loads: their sources, options, counts and outcomes.

    Args:
        table: Only this table's.
        limit: How many.
        json: Print them as one JSON object.
    """
    from tablehaul.cli.runs import runs_text
    from tablehaul.store.ledger.history import recent_loads

    loads = recent_loads(table, limit)
    print(dumps({"runs": loads}) if json else runs_text(loads))


@app.command
def rejects(table: str, /, *, load: int | None = None, to: str | None = None) -> None:
    """Show or save a table's rejected records.

    Args:
        table: The table.
        load: Only those of this load, which may be an earlier one. Unset: of the table's rows.
        to: Save them to this .csv, .tsv or .parquet file.
    """
    from tablehaul.cli.sql import print_result
    from tablehaul.store.ledger.history import rejects_query
    from tablehaul.write.export.exporter import export_rows

    query = rejects_query(table, load)
    if to:
        report = export_rows(ExportOptions.parse({"query": query, "to": to}))
        print(summary_text(report, as_json=False))
    else:
        print_result(query)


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
    from tablehaul.store.postgres.database import database_url

    print(database_url())


@app.command
@parameters_from(UpOptions, positional=False)
def up(options: UpOptions) -> None:
    """Start the database, Prefect's server and UI, a worker and the deployments."""
    from tablehaul.deployments import startup

    logger = logging.getLogger("tablehaul")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    started = startup.up(options)
    print(f"Prefect UI:  {started.service.ui_url}")
    print(f"Login:       {started.service.login}")
    print(f"Overview:    {started.overview_url}")
    print(f"Database:    {started.database_url or 'the one in TABLEHAUL_DATABASE_URL'}")
    print(f"Datasets:    {started.datasets}")
    if os.environ.get("PREFECT_API_URL", started.service.api_url) != started.service.api_url:
        print("Local runs go to another Prefect server while PREFECT_API_URL is set.")


@app.command
def ui() -> None:
    """Print the address and login of Prefect's UI, and start its server if need be."""
    from tablehaul.deployments.startup import overview_url
    from tablehaul.servers.prefect_server import shared_server

    with shared_server() as service:
        print(f"Prefect UI:  {service.ui_url}")
        print(f"Login:       {service.login}")
        print(f"Overview:    {overview_url(service)}")


@app.command
def down() -> None:
    """Stop the worker, the Prefect server and the private database. All data is kept."""
    from tablehaul.deployments import startup

    stopped = startup.down()
    print(f"Stopped {', '.join(stopped)}." if stopped else "tablehaul is not running.")


@app.command
def clean(*, dry_run: bool = False) -> None:
    """Show the sizes of what is kept, and empty the cache. Tables and outputs stay.

    Args:
        dry_run: Only show the sizes.
    """
    from tablehaul.runtime import cache

    for area, (size, freed) in cache.trim(math.inf if dry_run else 0).items():
        busy = f", {_megabytes(size - freed)} in use by a run" if size > freed else ""
        result = "cache" if dry_run else f"freed {_megabytes(freed)}{busy}"
        print(f"{area:<10}{_megabytes(size):>14}  {result}")
    for name in ("parquet", "versions", "postgres", "prefect"):
        print(f"{name:<10}{_megabytes(cache.size_of(home_folder('.') / name)):>14}  kept")


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, print any error, and return the exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _interrupt_first(), data_state(""):
            _dispatch(arguments)
    except TablehaulError as error:
        if "--verbose" in arguments:
            traceback.print_exc()
        print("\n".join(map(printable, f"Error: {error}".split("\n"))), file=sys.stderr)
        if error.run_url:
            print(f"In the UI: {error.run_url}", file=sys.stderr)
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


@contextmanager
def _interrupt_first() -> Iterator[None]:
    """Report Ctrl-C as such, even if cleaning up after it fails too."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, KeyboardInterrupt):
            cause = cause.__context__
        if cause:
            raise KeyboardInterrupt from error
        raise


def _dispatch(arguments: Sequence[str]) -> None:
    """Parse the arguments, validate the settings, and run the command."""
    try:
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        # The parser's message may quote a URL with its password.
        message = str(error)
        for argument in arguments:
            message = message.replace(argument, redact_url(argument))
        raise UsageError(message, "--help lists the options.") from None
    settings()
    try:
        command(*bound.args, **bound.kwargs)
        sys.stdout.flush()
    except BrokenPipeError:
        # The pipe's reader, such as `head`, has all that it wants, so the rest is discarded.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
