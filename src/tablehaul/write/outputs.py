"""This module writes the files that `ingest` makes of a table: Parquet, CSV and a split."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from tablehaul.errors import TablehaulError, UsageError, data_state
from tablehaul.options import ExportOptions, IngestOptions
from tablehaul.options.outputs import format_of
from tablehaul.plan.output_batches import parquet_batch, parquet_schema
from tablehaul.records.base import Record, key_of
from tablehaul.records.files import StampedFile
from tablehaul.report import ExportReport, SplitReport
from tablehaul.runtime import cache
from tablehaul.runtime.disk import read_record, write_record
from tablehaul.runtime.settings import home_folder
from tablehaul.store.delivery import Loaded
from tablehaul.write.arrow_types import decimal_warning
from tablehaul.write.assignment import PARTS
from tablehaul.write.csv_file import write_csv
from tablehaul.write.database_rows import database_rows
from tablehaul.write.destination import (
    display_location,
    display_name,
    is_remote,
    local_path,
    open_draft,
)
from tablehaul.write.export import export_rows
from tablehaul.write.parquet_file import write_parquet
from tablehaul.write.rows import Rows
from tablehaul.write.source_rows import SourceRows, read_again
from tablehaul.write.split import split_rows

log = logging.getLogger(__name__)

Result = TypeVar("Result", ExportReport, SplitReport)

_FINGERPRINT = b"tablehaul.fingerprint"


def check_destinations(options: IngestOptions, table_count: int) -> None:
    """Fail if --parquet or --csv names a single file although the source has several tables."""
    for option, place in (("--parquet", options.parquet), ("--csv", options.csv)):
        if table_count > 1 and place and format_of(place):
            raise UsageError(
                f"{option} names one file, but the source has {table_count} tables.",
                "Name a folder, or pick one file with --select.",
            )


def _output_location(loaded: Loaded, given: str, suffix: str) -> str:
    """Return `given` if it names a file, or else the table's file in that folder.

    The location must not be one of the source's files.
    """
    name = f"{_file_name(loaded.target.name)}.{suffix}"
    place = given if format_of(given) else f"{given.rstrip('/')}/{name}"
    _check_not_source(loaded, place)
    return place


def _check_not_source(loaded: Loaded, place: str) -> None:
    if local_path(place).resolve() in loaded.sources:
        raise UsageError(f"{display_name(place)} is the source itself.", "Name another place.")


def _file_name(name: str) -> str:
    """Return a name with the characters that are unsafe in a file name percent-encoded."""
    return re.sub(r'^\.|[\x00-\x1f/\\:*?"<>|%]', lambda found: f"%{ord(found[0]):02X}", name)


def _failure_state(loaded: Loaded, what: str) -> str:
    """Return the state of the data to report if the output `what` cannot be written."""
    return f"{loaded.report.table} was loaded, but its {what} was not written."


def write_parquet_output(loaded: Loaded, options: IngestOptions) -> Loaded:
    """Write the table's Parquet file, and return the result with its location and warnings."""
    with data_state(_failure_state(loaded, "Parquet file")):
        folders = map(_file_name, (loaded.database, loaded.target.schema_name))
        given = options.parquet or f"{home_folder('parquet').joinpath(*folders)}/"
        place = _output_location(loaded, given, "parquet")
        write = _parquet_of_source if _equals_source(loaded) else _parquet_of_table
        warnings = write(loaded, place, options)
    warnings = [f"{loaded.report.table}: in Parquet, {warning}" for warning in warnings]
    report = loaded.report.replace(parquet=display_location(place))
    return loaded.replace(report=report, warnings=loaded.warnings + warnings)


def _equals_source(loaded: Loaded) -> bool:
    """Return whether the table holds just its source's rows, as it does after a replace.

    Its files are then written from the source, and keep the source's order.
    """
    return loaded.report.mode == "replace"


def _parquet_of_table(loaded: Loaded, place: str, options: IngestOptions) -> list[str]:
    """Write a Parquet file from the database unless it is current, and return the warnings."""

    def write() -> ExportReport:
        try:
            return export_rows(ExportOptions(query=f"TABLE {loaded.target.sql}", to=place))
        except TablehaulError as error:
            error.state = ""  # The caller knows that the table was loaded.
            raise

    return _write_unless_current(loaded.version, place, options.force, ExportReport, write).warnings


def _parquet_of_source(loaded: Loaded, place: str, options: IngestOptions) -> list[str]:
    """Write a Parquet file from the source unless it is current, and return the warnings."""
    columns = loaded.plan.table_columns
    schema = parquet_schema(columns).with_metadata({_FINGERPRINT: loaded.version})
    if options.force or is_remote(place) or not _is_current(local_path(place), loaded):
        label = f"Writing {Path(display_name(place)).name}"
        rows = read_again(
            loaded, options.limits, label, lambda b: parquet_batch(b, columns, schema)
        )
        with open_draft(place) as draft, closing(rows):
            write_parquet(draft.path, schema, rows)
        log.info("Wrote %s", display_name(place))
    return [
        f"{column.name} {remark}."
        for column, kind in zip(columns, schema.types, strict=True)
        if column.type.name == "numeric" and (remark := decimal_warning(kind))
    ]


def _is_current(path: Path, loaded: Loaded) -> bool:
    """Return whether a Parquet file has the fingerprint and the row count of the loaded table."""
    try:
        with path.open("rb") as file:
            stored = pq.read_metadata(file)
    except (OSError, pa.ArrowInvalid):
        return False
    fingerprint = (stored.metadata or {}).get(_FINGERPRINT)
    return bool(fingerprint == loaded.version.encode() and stored.num_rows == loaded.report.rows)


class _WrittenFiles(Record):
    """_WrittenFiles are the cache's record of outputs that have no fingerprint of their own."""

    files: list[StampedFile]
    report: dict[str, Any]


def _write_unless_current(
    key: str, place: str, force: bool, kind: type[Result], write: Callable[[], Result]
) -> Result:
    """Call `write` and return its report, or the earlier report if its files are still intact.

    `key` identifies the content. With `force`, or for a remote place, `write` is always called.
    """
    if is_remote(place):
        return write()
    record = cache.entry("unpacked", key_of("written", key, display_name(place))) / "written.json"
    earlier = read_record(record, _WrittenFiles)
    if earlier and not force and all(file.is_intact() for file in earlier.files):
        return kind.model_validate(earlier.report)
    report = write()
    paths = (
        [part.path for part in report.parts]
        if isinstance(report, SplitReport)
        else [display_name(place)]
    )
    files = [StampedFile.of(Path(path)) for path in paths]
    write_record(record, _WrittenFiles(files=files, report=report.model_dump()))
    return report


@contextmanager
def _open_rows(loaded: Loaded, options: IngestOptions) -> Iterator[Rows]:
    """Yield the table's rows, from its source if it equals that, or else from the database."""
    if _equals_source(loaded):
        yield SourceRows(loaded, options.limits)
    else:
        with database_rows(loaded.target.sql) as rows:
            yield rows


def write_csv_output(loaded: Loaded, options: IngestOptions) -> Loaded:
    """Write the table's CSV file, and return the result with its location."""
    assert options.csv

    def write() -> ExportReport:
        delimiter = "\t" if format_of(place) == "tsv" else ","
        with (
            _open_rows(loaded, options) as rows,
            open_draft(place) as draft,
            closing(rows.batches()) as batches,
        ):
            count = write_csv(draft.path, rows.fields, batches, delimiter=delimiter)
        log.info("Wrote %s", display_name(place))
        return ExportReport(to=display_name(place), rows=count, appended=False, warnings=[])

    with data_state(_failure_state(loaded, "CSV file")):
        place = _output_location(loaded, options.csv, "csv")
        _write_unless_current(loaded.version, place, options.force, ExportReport, write)
    return loaded.replace(report=loaded.report.replace(csv=display_location(place)))


def write_split_output(loaded: Loaded, options: IngestOptions, *, is_alone: bool) -> Loaded:
    """Write the table's split, and return the result with the split's report and warnings.

    Unless it is the source's only table (`is_alone`), its files go in a subfolder named after it.
    """
    assert options.split_to
    folder = options.split_to.rstrip("/")
    if not is_alone:
        folder += f"/{_file_name(loaded.target.name)}"

    def write() -> SplitReport:
        with _open_rows(loaded, options) as rows:
            return split_rows(rows, folder, options.splitting)

    with data_state(_failure_state(loaded, "split")):
        for part in PARTS:
            _check_not_source(loaded, f"{folder}/{part}.{options.splitting.format}")
        key = key_of(loaded.version, options.splitting)
        split = _write_unless_current(key, folder, options.force, SplitReport, write)
    warnings = [f"{loaded.report.table}: {warning}" for warning in split.warnings]
    return loaded.replace(
        report=loaded.report.replace(split=split), warnings=loaded.warnings + warnings
    )
