"""The user's pandas function, applied to a table's rows, with the result in a spool.

The source's types are settled first, so the function sees each row once, and all chunks alike.
"""

import hashlib
from contextlib import closing
from pathlib import Path

import pyarrow as pa
from pydantic_core import to_json

from tablehaul.errors import TablehaulError
from tablehaul.fetch.checksums import checksum
from tablehaul.formats.spool.format import SPOOL_VERSION
from tablehaul.formats.spool.writer import Spool, TableWriter
from tablehaul.messages import listed
from tablehaul.options import Cleaning, Limits, Reading
from tablehaul.plan.output_batches import pandas_batch
from tablehaul.plan.planning import make_plan
from tablehaul.plan.scan import examine, read_through
from tablehaul.plan.table_plan import Origin, Plan
from tablehaul.plan.tally import Tally
from tablehaul.plan.user_function import UserFunction
from tablehaul.records.base import key_of
from tablehaul.records.files import StampedFile
from tablehaul.runtime import cache


def transform_plan(plan: Plan, spec: str, limits: Limits, *, force: bool) -> Plan:
    """Return the plan of what the function makes of the rows, from the cache if it is there."""
    function = UserFunction(spec)
    code = key_of(function.name, hashlib.sha256(function.code).hexdigest())
    plan = _examined(plan, limits, force=force)
    keys = [column.name for column in plan.columns if column.hints.is_key]
    bounds = limits.max_rejects, limits.chunk_size
    key = key_of("transform", SPOOL_VERSION, plan.key, plan.conversions, keys, code, bounds)

    def build(folder: Path) -> Plan:
        function.load()
        return _run(plan, function, limits, folder, key)

    def with_source(result: Plan) -> Plan:
        # The same data may now be in other files.
        assert result.origin
        origin = result.origin.replace(parts=plan.parts, columns=plan.table_columns, function=code)
        passed_over = {"copies": plan.copies, "known_files": plan.known_files}
        result = result.replace(rejects_bad_rows=plan.rejects_bad_rows)
        return result.replace(name=plan.name, origin=origin, **passed_over)

    result = cache.memoize(key, Plan, build, lambda found: with_source(found).files, refresh=force)
    return with_source(result)


def _examined(plan: Plan, limits: Limits, *, force: bool) -> Plan:
    """Return the source's final plan, whose columns are cached."""
    key = key_of("examined", SPOOL_VERSION, plan.resume_key, limits.max_rejects)
    found = cache.memoize(
        key, Plan, lambda _: examine(plan, limits)[0], lambda _: [], refresh=force
    )
    return plan.replace(columns=found.columns, extras=found.extras, bad_rows=found.bad_rows)


def _run(plan: Plan, function: UserFunction, limits: Limits, folder: Path, key: str) -> Plan:
    """Transform all rows of a final plan, and plan the result."""
    tally, rejects_path = Tally(plan, limits), folder / "rejects"
    with (
        Spool(folder, plan.name, key, lambda size: None).table(plan.name) as writer,
        rejects_path.open("wb") as rejects,
        closing(read_through(plan, limits, tally, "Transforming")) as batches,
    ):
        transform = _Transform(plan, function, writer)
        for chunk, batch in batches:
            rejects.writelines(to_json(reject) + b"\n" for reject in batch.rejects)
            assert batch.rows is not None
            if batch.rows.num_rows:
                where = f", on the rows from {chunk.range.place} of {chunk.part.table.name}"
                transform.apply(batch.rows, where)
        if transform.names is None:
            empty = [pa.nulls(0, field.type) for field in plan.arrow_schema]
            transform.apply(pa.RecordBatch.from_arrays(empty, schema=plan.arrow_schema), "")
        table = writer.finish([], [])
    if function.is_object:
        # The function is called in every run, and its result shows whether anything has changed.
        key = key_of(plan.key, function.name)
        table = table.replace(content_key=checksum(table.spool.path))
    result = make_plan([table], Reading(), Cleaning())
    source_names = {column.name: column.source_name for column in plan.table_columns}
    return result.replace(
        key=key_of(key, result.key),
        columns=[
            column.replace(source_name=source_names.get(column.source_name, column.source_name))
            for column in result.columns
        ],
        reshaping=plan.reshaping,
        findings=[*plan.findings, f"transformed by {function.spec}"],
        warnings=tally.warnings(plan) + result.warnings,
        origin=Origin(
            parts=plan.parts,
            columns=plan.table_columns,
            reading=plan.reading,
            function="",
            rejects=StampedFile.of(rejects_path),
            rejected=tally.rejected,
            dropped=tally.dropped + transform.dropped,
            added=tally.added + transform.added,
            skipped=tally.skipped,
        ),
    )


class _Transform:
    """The function's caller, which spools its result for each chunk."""

    def __init__(self, plan: Plan, function: UserFunction, writer: TableWriter) -> None:
        self._columns = plan.table_columns
        self._function = function
        self._writer = writer
        self.names: list[str] | None = None
        self.dropped = self.added = 0

    def apply(self, rows: pa.RecordBatch, where: str) -> None:
        table = self._call(rows, where)
        if self.names is None:
            self.names = table.column_names
            self._writer.begin_records(self.names)
        if table.column_names != self.names:
            raise TablehaulError(
                f"The transform {self._function.spec} returned the columns"
                f" {listed(table.column_names, 30)}{where}, but before that"
                f" {listed(self.names, 30)}.",
                "Return the same columns for every chunk.",
            )
        dates = {column.name for column in self._columns if column.type.name == "date"}
        arrays = [
            _as_dates(values.combine_chunks()) if name in dates else values.combine_chunks()
            for name, values in zip(self.names, table.columns, strict=True)
        ]
        self._writer.add_batch(pa.RecordBatch.from_arrays(arrays, self.names))
        self.dropped += max(0, rows.num_rows - table.num_rows)
        self.added += max(0, table.num_rows - rows.num_rows)

    def _call(self, rows: pa.RecordBatch, where: str) -> pa.Table:
        # Only a run with a transform pays for importing pandas.
        import pandas as pd

        from tablehaul.columnar.frames import nullable_frame
        from tablehaul.formats.dataframe import arrow_table

        result = self._function.call(nullable_frame(pandas_batch(rows, self._columns)), where)
        if not isinstance(result, pd.DataFrame) or result.columns.empty:
            what = "no columns" if isinstance(result, pd.DataFrame) else type(result).__name__
            raise TablehaulError(
                f"The transform {self._function.spec} returned {what}.", "Return a DataFrame."
            )
        return arrow_table(result)


def _as_dates(values: pa.Array) -> pa.Array:
    """Turn pandas' timestamps back into the dates that they were, unless they were given a time."""
    if not pa.types.is_timestamp(values.type) or values.type.tz:
        return values
    days = values.cast(pa.date32(), safe=False)
    return days if days.cast(values.type).equals(values) else values
