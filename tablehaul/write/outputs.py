"""The files that `ingest` writes of a table: Parquet, CSV and a split."""

import logging
import re
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tablehaul import cache
from tablehaul.disk import Stamped, read_record, write_record
from tablehaul.errors import UsageError, stating
from tablehaul.options import IngestOptions
from tablehaul.options.outputs import format_of
from tablehaul.read.fixed import fixed_batch, fixed_schema
from tablehaul.records import Record, key_of
from tablehaul.report import SplitReport
from tablehaul.settings import home_folder
from tablehaul.store.load import Loaded
from tablehaul.write.assignment import PARTS
from tablehaul.write.csv_file import write_csv
from tablehaul.write.destination import drafting, is_remote, local_path, located, resolved
from tablehaul.write.parquet_file import write_parquet
from tablehaul.write.source_rows import SourceRows, read_again
from tablehaul.write.split import split_rows

log = logging.getLogger(__name__)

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
        raise UsageError(f"{resolved(place)} is the source itself.", "Name another place.")


def _file_name(name: str) -> str:
    return re.sub(r'^\.|[\x00-\x1f/\\:*?"<>|%]', lambda found: f"%{ord(found[0]):02X}", name)


def _state(loaded: Loaded, what: str) -> str:
    return f"{loaded.report.table} was loaded, but its {what} was not written."


def with_parquet(loaded: Loaded, options: IngestOptions) -> Loaded:
    with stating(_state(loaded, "Parquet file")):
        folders = map(_file_name, (loaded.database, loaded.target.schema_name))
        given = options.parquet or f"{home_folder('parquet').joinpath(*folders)}/"
        place = _place(loaded, given, "parquet")
        columns = loaded.plan.table_columns
        schema = fixed_schema(columns).with_metadata({_FINGERPRINT: loaded.plan.key})
        if options.force or is_remote(place) or not _is_current(local_path(place), loaded):
            label = f"Writing {Path(resolved(place)).name}"
            rows = read_again(
                loaded, options.limits, label, lambda b: fixed_batch(b, columns, schema)
            )
            with drafting(place) as draft, closing(rows):
                write_parquet(draft.path, schema, rows)
            log.info("Wrote %s", resolved(place))
    warnings = [
        f"{loaded.plan.name}: {column.name} is text in Parquet, whose decimals end at 76 digits."
        for column, kind in zip(columns, schema.types, strict=True)
        if column.type == "numeric" and kind == pa.string()
    ]
    report = loaded.report.but(parquet=located(place))
    return loaded.but(report=report, warnings=loaded.warnings + warnings)


def _is_current(path: Path, loaded: Loaded) -> bool:
    try:
        with path.open("rb") as file:
            stored = pq.read_metadata(file)
    except (OSError, pa.ArrowInvalid):
        return False
    fingerprint = (stored.metadata or {}).get(_FINGERPRINT)
    return bool(fingerprint == loaded.plan.key.encode() and stored.num_rows == loaded.report.rows)


class _Written(Record):
    """Text files have no room for a fingerprint, so the cache remembers them."""

    files: list[Stamped]
    split: SplitReport | None = None


def _once(
    key: str, place: str, force: bool, write: Callable[[], SplitReport | None]
) -> SplitReport | None:
    if is_remote(place):
        return write()
    record = cache.entry("unpacked", key_of("written", key, resolved(place))) / "written.json"
    earlier = read_record(record, _Written)
    if earlier and not force and all(file.is_intact() for file in earlier.files):
        return earlier.split
    split = write()
    paths = [part.path for part in split.parts] if split else [resolved(place)]
    write_record(record, _Written(files=[Stamped.of(Path(path)) for path in paths], split=split))
    log.info("Wrote %s", ", ".join(paths))
    return split


def with_csv(loaded: Loaded, options: IngestOptions) -> Loaded:
    assert options.csv

    def write() -> None:
        rows = SourceRows(loaded, options.limits)
        with drafting(place) as draft, closing(rows.batches()) as batches:
            write_csv(
                draft.path,
                rows.fields,
                batches,
                delimiter="\t" if format_of(place) == "tsv" else ",",
            )

    with stating(_state(loaded, "CSV file")):
        place = _place(loaded, options.csv, "csv")
        _once(loaded.plan.key, place, options.force, write)
    return loaded.but(report=loaded.report.but(csv=located(place)))


def with_split(loaded: Loaded, options: IngestOptions, *, is_alone: bool) -> Loaded:
    assert options.split_to
    folder = options.split_to.rstrip("/") + (
        "" if is_alone else f"/{_file_name(loaded.target.name)}"
    )
    with stating(_state(loaded, "split")):
        for part in PARTS:
            _check_not_source(loaded, f"{folder}/{part}.{options.splitting.format}")
        split = _once(
            key_of(loaded.plan.key, options.splitting),
            folder,
            options.force,
            lambda: split_rows(SourceRows(loaded, options.limits), folder, options.splitting),
        )
    assert split
    warnings = [f"{loaded.plan.name}: {warning}" for warning in split.warnings]
    return loaded.but(report=loaded.report.but(split=split), warnings=loaded.warnings + warnings)
