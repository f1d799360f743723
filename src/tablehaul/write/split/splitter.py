"""The split of rows into train, test and validation files."""

import re
import secrets
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from tablehaul.columnar.arrays import Array, from_numpy, scalar
from tablehaul.errors import data_state
from tablehaul.messages import Message, MessageLike, listed
from tablehaul.options import SplitOptions, Splitting
from tablehaul.report import PartReport, SplitReport
from tablehaul.runtime import cache
from tablehaul.runtime.disk import DiskBudget
from tablehaul.runtime.progress import track
from tablehaul.write.files.csv_file import write_csv
from tablehaul.write.files.destination import (
    display_name,
    is_remote,
    local_path,
    open_draft,
    remove,
)
from tablehaul.write.files.ownership import Owner, ReadingOwner
from tablehaul.write.parquet.file import write_parquet
from tablehaul.write.rows.arrow_types import SchemaBuilder, convert_batch
from tablehaul.write.rows.base import Field, Rows, check_count, position_of
from tablehaul.write.rows.opening import database_rows
from tablehaul.write.split.assignment import PARTS, Assignment

_CLASS_NAME = re.compile(r"class|label|target|outcome|y|survived|species|diagnosis")
_MAX_CLASSES = 20
_MAX_SKEW = 0.2


def split_table(options: SplitOptions) -> SplitReport:
    """Split the table or the view that `options` names, and return the report."""
    with (
        data_state(f"{display_name(options.to)} was not changed."),
        database_rows(options.table, order_by=options.order_by) as rows,
    ):
        owner = ReadingOwner.named(options.table, creates_ledger=True)
        return split_rows(rows, options.to, options.splitting, owner, floats=options.floats)


def part_places(folder: str, options: Splitting) -> dict[str, str]:
    """Return the place of each part of a split, by the part's name."""
    names = PARTS if options.validation_size else PARTS[:2]
    return {name: f"{folder.rstrip('/')}/{name}.{options.format}" for name in names}


def split_rows(
    rows: Rows, folder: str, options: Splitting, owner: Owner, *, floats: bool = False
) -> SplitReport:
    """Write the parts of a split to `folder`, and return the report.

    The rows are read once, into a scratch file, and each part keeps their order.
    """
    class_field = _class_column(rows.fields, options)
    typing = SchemaBuilder(rows.fields, floats=floats)
    scratch = cache.entry("unpacked", secrets.token_hex(16))
    with ExitStack() as stack:
        stack.callback(remove, scratch)
        parts = _spool(rows, scratch, options, typing)
        reports = []
        # The stack keeps each draft open, so that no file is published before all are written.
        for index, (name, place) in enumerate(part_places(folder, options).items()):
            path = stack.enter_context(open_draft(place)).path
            classes: Counter[str] = Counter()
            batches = _read_part(scratch / "rows", parts == index, class_field, classes)
            if options.format == "csv":
                count = write_csv(path, rows.fields, batches)
            else:
                schema = typing.schema
                count = write_parquet(
                    path, schema, (convert_batch(batch, schema) for batch in batches)
                )
            owner.check(place, path)
            owner.record(place, path)
            reports.append(
                PartReport(name=name, path=display_name(place), rows=count, classes=classes)
            )
        check_count(sum(report.rows for report in reports), len(parts))

    warnings = rows.warnings + (typing.warnings if options.format == "parquet" else [])
    stale = local_path(folder) / f"validation.{options.format}"
    if not options.validation_size and not is_remote(folder) and stale.exists():
        warnings.append(f"{stale} is not of this split, and may hold rows of train or test.")
    total = sum((Counter(report.classes) for report in reports), Counter[str]())
    if len(total) > _MAX_CLASSES or (len(total) * 2 > len(parts) and not options.stratify):
        return SplitReport(parts=[part.replace(classes={}) for part in reports], warnings=warnings)
    warnings += _skew_warnings(class_field.name, total, reports)
    return SplitReport(parts=reports, class_column=class_field.name, warnings=warnings)


def _class_column(fields: list[Field], options: Splitting) -> Field:
    """Return the column whose class shares are reported.

    It is the one that the options name, or else one with a name such as "label", or else the last.
    """
    names = [field.name for field in fields]
    if given := options.class_column or options.stratify:
        return fields[position_of(given, names)]
    candidates = [field for field in fields if field.name != "source_row"] or fields
    return next(
        (field for field in candidates if _CLASS_NAME.fullmatch(field.name)), candidates[-1]
    )


def _spool(rows: Rows, scratch: Path, options: Splitting, typing: SchemaBuilder) -> Array:
    """Copy the rows to a scratch file while observing their types, and return each row's part."""
    budget, spool = DiskBudget(scratch, "Splitting"), None
    packed = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with (
        pa.OSFile(str(scratch / "rows"), "wb") as file,
        closing(rows.batches(as_text=options.format == "csv")) as batches,
        track("Ranking rows", None) as advance,
    ):
        assignment = Assignment(rows.fields, options, scratch)
        for batch in batches:
            budget.expect(file.tell() + assignment.disk_size)
            spool = spool or pa.ipc.new_stream(file, batch.schema, options=packed)
            spool.write_batch(batch)
            assignment.add(batch)
            if options.format == "parquet":
                typing.observe(batch)
            advance(batch.nbytes)
        return assignment.parts()


def _read_part(
    spool: Path, chosen: Array, class_field: Field, classes: Counter[str]
) -> Iterator[pa.RecordBatch]:
    """Yield the spooled rows that the mask `chosen` selects, and count their `classes`.

    The counting stops once there are too many classes to report.
    """
    start = 0
    with pa.OSFile(str(spool)) as file, track("Writing a part", file.size()) as advance:
        done = 0
        for batch in pa.ipc.open_stream(file):
            rows = batch.filter(from_numpy(chosen[start : start + batch.num_rows]))
            start += batch.num_rows
            if len(classes) <= _MAX_CLASSES:
                counts = pc.value_counts(class_field.texts(rows).fill_null(scalar("NULL")))
                for found in counts[: _MAX_CLASSES + 1].to_pylist():
                    classes[found["values"]] += found["counts"]
            yield rows
            position = file.tell()
            advance(position - done)
            done = position


def _skew_warnings(
    column: str, total: Counter[str], reports: list[PartReport]
) -> Iterator[MessageLike]:
    """Yield a warning for each part that lacks a class, or whose shares differ from the whole's."""
    for report in reports:
        if absent := [name for name in total if name not in report.classes]:
            yield (
                Message.of(
                    "{name} has no row with {column} {absent}. If the rows are sorted by it, split"
                    " at random, with {--stratify:{column}}.",
                    name=report.name,
                    column=column,
                    absent=listed(absent),
                )
            )
        elif any(
            abs(report.classes[name] / report.rows - count / total.total()) > _MAX_SKEW
            for name, count in total.items()
        ):
            yield Message.of(
                "{name} has other shares of {column} than the whole; see {--stratify}.",
                name=report.name,
                column=column,
            )
