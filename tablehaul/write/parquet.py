"""Write a loaded file as Parquet.

The rows come from the file, read again under the load's final plan: a table has no order, so the
database cannot give back the source's.
"""

import logging
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tablehaul.disk import replacing
from tablehaul.errors import TablehaulError, UsageError, stating
from tablehaul.options import IngestOptions
from tablehaul.parallel import mapped
from tablehaul.progress import track
from tablehaul.read.batches import Chunk, chunks_of, read_chunk
from tablehaul.read.columns import ARROW_TYPES, Column
from tablehaul.read.decimals import as_fixed, as_strings
from tablehaul.settings import home_folder
from tablehaul.store.load import Loaded

log = logging.getLogger(__name__)

_FINGERPRINT = b"tablehaul.fingerprint"
_ROW_GROUP_BYTES = 48 << 20
_PRECISIONS = {18: pa.decimal128, 38: pa.decimal128, 76: pa.decimal256}


def check_destination(options: IngestOptions, table_count: int) -> None:
    if table_count > 1 and _is_file(options.parquet):
        raise UsageError(
            f"--parquet names one file, but the source has {table_count} tables.",
            "Name a folder, or pick one file with --select.",
        )


def _is_file(destination: str | None) -> bool:
    return bool(destination and destination.lower().endswith((".parquet", ".pq")))


def _path(loaded: Loaded, destination: str | None) -> Path:
    name = f"{_file_name(loaded.target.name)}.parquet"
    if destination:
        place = Path(destination).expanduser().absolute()
        return place if _is_file(destination) else place / name
    folders = map(_file_name, (loaded.database, loaded.target.schema_name))
    return home_folder("parquet").joinpath(*folders, name)


def _file_name(name: str) -> str:
    return re.sub(r'^\.|[\x00-\x1f/\\:*?"<>|%]', lambda found: f"%{ord(found[0]):02X}", name)


def write_parquet(loaded: Loaded, options: IngestOptions) -> Loaded:
    with stating(f"{loaded.report.table} was loaded, but its Parquet file was not written."):
        path = _path(loaded, options.parquet)
        columns = loaded.plan.table_columns
        fields = [(column.name, _type(column)) for column in columns]
        schema = pa.schema(fields, metadata={_FINGERPRINT: loaded.plan.key})
        if options.force or not _is_current(path, loaded):
            _write(loaded, path, schema, options)
            log.info("Wrote %s", path)
    warnings = [
        f"{loaded.plan.name}: {column.name} is text in Parquet, whose decimals end at 76 digits."
        for column in columns
        if column.type == "numeric" and _type(column) == pa.string()
    ]
    report = loaded.report.but(parquet=path)
    return loaded.but(report=report, warnings=loaded.warnings + warnings)


def _is_current(path: Path, loaded: Loaded) -> bool:
    try:
        with path.open("rb") as file:
            stored = pq.read_metadata(file)
    except (OSError, pa.ArrowInvalid):
        return False
    fingerprint = (stored.metadata or {}).get(_FINGERPRINT)
    return bool(fingerprint == loaded.plan.key.encode() and stored.num_rows == loaded.report.rows)


def _type(column: Column) -> pa.DataType:
    """Decimals get one of three precisions, so that a growing total seldom changes the schema."""
    if column.type != "numeric":
        return ARROW_TYPES[column.type]
    for precision, decimal in _PRECISIONS.items():
        if column.whole_digits + column.scale <= precision:
            return decimal(precision, column.scale)
    return pa.string()


def _convert(values: pa.Array, column: Column, kind: pa.DataType) -> pa.Array:
    if column.type != "numeric":
        return values
    if kind == pa.string():
        return as_strings(values)
    return as_fixed(values, kind, column.whole_digits)


def _write(loaded: Loaded, path: Path, schema: pa.Schema, options: IngestOptions) -> None:
    plan, limits = loaded.plan, options.limits
    mismatch = TablehaulError(
        f"{plan.name} no longer gives the rows that were loaded.", "Run again with --force."
    )

    def work(chunk: Chunk) -> tuple[int, pa.RecordBatch]:
        rows = read_chunk(chunk).rows
        if rows is None:
            raise mismatch
        arrays = list(map(_convert, rows.columns, plan.table_columns, schema.types))
        return chunk.size, pa.RecordBatch.from_arrays(arrays, schema=schema)

    with (
        replacing(path) as temporary,
        temporary.open("wb") as file,
        pq.ParquetWriter(file, schema, compression="zstd", store_decimal_as_integer=True) as writer,
        track(f"Writing {path.name}", plan.size) as advance,
        mapped(work, chunks_of(plan, limits.chunk_bytes), limits.worker_count) as results,
    ):
        group: list[pa.RecordBatch] = []
        group_bytes = written = 0
        for size, batch in results:
            group.append(batch)
            group_bytes += batch.nbytes + 200 * batch.num_columns
            written += batch.num_rows
            if group_bytes >= _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group, group_bytes = [], 0
            advance(size)
        if group:
            writer.write_table(pa.Table.from_batches(group))
        if written != loaded.report.rows:
            raise mismatch
