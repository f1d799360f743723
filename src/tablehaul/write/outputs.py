"""The files that `ingest` writes of a table: Parquet, CSV and a split."""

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
    for option, place in (("--parquet", options.parquet), ("--csv", options.csv)):
        if table_count > 1 and place and format_of(place):
            raise UsageError(
                f"{option} names one file, but the source has {table_count} tables.",
                "Name a folder, or pick one file with --select.",
            )


def _place(loaded: Loaded, given: str, suffix: str) -> str:
    name = f"{_file_name(loaded.target.name)}.{suffix}"
    place = given if format_of(given) else f"{given.rstrip('/')}/{name}"
    _check_not_source(loaded, place)
    return place


def _check_not_source(loaded: Loaded, place: str) -> None:
    if local_path(place).resolve() in loaded.sources:
        raise UsageError(f"{display_name(place)} is the source itself.", "Name another place.")


def _file_name(name: str) -> str:
    return re.sub(r'^\.|[\x00-\x1f/\\:*?"<>|%]', lambda found: f"%{ord(found[0]):02X}", name)


def _state(loaded: Loaded, what: str) -> str:
    return f"{loaded.report.table} was loaded, but its {what} was not written."


def with_parquet(loaded: Loaded, options: IngestOptions) -> Loaded:
    with data_state(_state(loaded, "Parquet file")):
        folders = map(_file_name, (loaded.database, loaded.target.schema_name))
        given = options.parquet or f"{home_folder('parquet').joinpath(*folders)}/"
        place = _place(loaded, given, "parquet")
        write = _parquet_of_source if _is_source(loaded) else _export
        warnings = write(loaded, place, options)
    warnings = [f"{loaded.report.table}: in Parquet, {warning}" for warning in warnings]
    report = loaded.report.replace(parquet=display_location(place))
    return loaded.replace(report=report, warnings=loaded.warnings + warnings)


def _is_source(loaded: Loaded) -> bool:
    """After a replace the table is its source, whose order the files then keep."""
    return loaded.report.mode == "replace"


def _export(loaded: Loaded, place: str, options: IngestOptions) -> list[str]:
    def write() -> ExportReport:
        try:
            return export_rows(ExportOptions(query=f"TABLE {loaded.target.sql}", to=place))
        except TablehaulError as error:
            error.state = ""  # The caller knows that the table was loaded.
            raise

    return _once(loaded.version, place, options.force, ExportReport, write).warnings


def _parquet_of_source(loaded: Loaded, place: str, options: IngestOptions) -> list[str]:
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
    try:
        with path.open("rb") as file:
            stored = pq.read_metadata(file)
    except (OSError, pa.ArrowInvalid):
        return False
    fingerprint = (stored.metadata or {}).get(_FINGERPRINT)
    return bool(fingerprint == loaded.version.encode() and stored.num_rows == loaded.report.rows)


class _Written(Record):
    """Other files have no fingerprint of their own, so the cache remembers them."""

    files: list[StampedFile]
    report: dict[str, Any]


def _once(
    key: str, place: str, force: bool, kind: type[Result], write: Callable[[], Result]
) -> Result:
    if is_remote(place):
        return write()
    record = cache.entry("unpacked", key_of("written", key, display_name(place))) / "written.json"
    earlier = read_record(record, _Written)
    if earlier and not force and all(file.is_intact() for file in earlier.files):
        return kind.model_validate(earlier.report)
    report = write()
    paths = (
        [part.path for part in report.parts]
        if isinstance(report, SplitReport)
        else [display_name(place)]
    )
    files = [StampedFile.of(Path(path)) for path in paths]
    write_record(record, _Written(files=files, report=report.model_dump()))
    return report


@contextmanager
def _rows(loaded: Loaded, options: IngestOptions) -> Iterator[Rows]:
    if _is_source(loaded):
        yield SourceRows(loaded, options.limits)
    else:
        with database_rows(loaded.target.sql) as rows:
            yield rows


def with_csv(loaded: Loaded, options: IngestOptions) -> Loaded:
    assert options.csv

    def write() -> ExportReport:
        delimiter = "\t" if format_of(place) == "tsv" else ","
        with (
            _rows(loaded, options) as rows,
            open_draft(place) as draft,
            closing(rows.batches()) as batches,
        ):
            count = write_csv(draft.path, rows.fields, batches, delimiter=delimiter)
        log.info("Wrote %s", display_name(place))
        return ExportReport(to=display_name(place), rows=count, appended=False, warnings=[])

    with data_state(_state(loaded, "CSV file")):
        place = _place(loaded, options.csv, "csv")
        _once(loaded.version, place, options.force, ExportReport, write)
    return loaded.replace(report=loaded.report.replace(csv=display_location(place)))


def with_split(loaded: Loaded, options: IngestOptions, *, is_alone: bool) -> Loaded:
    assert options.split_to
    folder = options.split_to.rstrip("/") + (
        "" if is_alone else f"/{_file_name(loaded.target.name)}"
    )

    def write() -> SplitReport:
        with _rows(loaded, options) as rows:
            return split_rows(rows, folder, options.splitting)

    with data_state(_state(loaded, "split")):
        for part in PARTS:
            _check_not_source(loaded, f"{folder}/{part}.{options.splitting.format}")
        key = key_of(loaded.version, options.splitting)
        split = _once(key, folder, options.force, SplitReport, write)
    warnings = [f"{loaded.report.table}: {warning}" for warning in split.warnings]
    return loaded.replace(
        report=loaded.report.replace(split=split), warnings=loaded.warnings + warnings
    )
