"""Pass a table's rows through the user's pandas function, into a file that is then loaded.

The source's types are settled first, so the function sees each row once, and all chunks alike.
"""

import contextlib
import importlib.util
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from types import ModuleType
from typing import IO, Any

import pyarrow as pa
from pydantic_core import to_json

from tablehaul.errors import TablehaulError
from tablehaul.fetch.checksums import checksum
from tablehaul.formats import Declared
from tablehaul.formats.arrow import as_delimited, declared_type, header_line
from tablehaul.messages import listed
from tablehaul.options import Limits, Reading
from tablehaul.plan.output_batches import fixed_batch, fixed_schema
from tablehaul.plan.planning import make_plan
from tablehaul.plan.scan import examined, read_through
from tablehaul.plan.table_plan import Origin, Plan
from tablehaul.plan.tally import Tally
from tablehaul.records.base import key_of
from tablehaul.runtime import cache
from tablehaul.runtime.disk import Allowance, Stamped, read_record, write_record
from tablehaul.unpack.contents import DataFile


def transformed(plan: Plan, spec: str, limits: Limits, *, force: bool) -> Plan:
    """The plan of what the function makes of the rows."""
    name, path = _locate(spec)
    code = path.read_bytes()
    key = key_of(
        "transform",
        plan.key,
        spec.rpartition(":")[2],
        checksum(path),
        limits.max_rejects,
        limits.chunk_size,
    )
    with cache.locked("unpacked", key) as folder:
        earlier = read_record(folder / "plan.json", Plan)
        if earlier and earlier.origin and earlier.origin.rejects.path.parent == folder:
            # The same data may now be in other files.
            earlier = earlier.replace(
                name=plan.name, origin=earlier.origin.replace(parts=plan.parts)
            )
            if not force and cache.claim(earlier.files):
                return earlier
        cache.empty(folder)
        try:
            with _blaming(spec):
                function = getattr(_module(name, path, code), spec.rpartition(":")[2])
            result = _Transform(plan, spec, function, limits, folder).run(key)
        except BaseException:
            cache.empty(folder)
            raise
        write_record(folder / "plan.json", result)
    return result


def _locate(spec: str) -> tuple[str, Path]:
    """A file, or a module in the working folder or among the installed ones."""
    name = spec.rpartition(":")[0]
    if name.endswith(".py"):
        path = Path(name).expanduser()
        name = path.stem
    else:
        path = Path(*name.split(".")).with_suffix(".py")
        if not path.is_file():
            with _blaming(spec):
                found = importlib.util.find_spec(name)
            path = Path(found.origin) if found and found.origin else path
    if not path.is_file():
        raise TablehaulError(
            f"The transform {spec} was not found.", f"Check that {path.absolute()} exists."
        )
    return name, path.absolute()


def _module(name: str, path: Path, code: bytes) -> ModuleType:
    """Run afresh, since Python's caches would not notice every edit."""
    module = ModuleType(f"tablehaul_transform_{name.rpartition('.')[2]}")
    module.__file__, module.__package__ = str(path), name.rpartition(".")[0]
    sys.modules[module.__name__] = module
    sys.path += [place for place in (str(Path.cwd()), str(path.parent)) if place not in sys.path]
    exec(compile(code, path, "exec"), module.__dict__)
    return module


@contextmanager
def _blaming(spec: str, where: str = "") -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = next(
            (frame for frame in frames if frame.filename not in (__file__, contextlib.__file__)),
            None,
        )
        line = f" at {Path(theirs.filename).name}, line {theirs.lineno}" if theirs else ""
        raise TablehaulError(
            f"The transform {spec} failed{line}{where}: {type(error).__name__}: {error}",
            "Correct it; --verbose shows the traceback.",
        ) from error


class _Transform:
    def __init__(
        self, plan: Plan, spec: str, function: Callable[[Any], Any], limits: Limits, folder: Path
    ) -> None:
        self._plan = plan
        self._spec = spec
        self._function = function
        self._limits = limits
        self._folder = folder
        self._allowance = Allowance(folder, f"Transforming {plan.name}")
        self._names: list[str] | None = None
        self._types: list[set[str]] = []
        self._dropped = self._added = 0

    def run(self, key: str) -> Plan:
        plan, _ = examined(self._plan, self._limits)
        tally = Tally(plan, self._limits)
        rows, rejects = self._folder / "rows", self._folder / "rejects"
        with (
            rows.open("wb") as output,
            rejects.open("wb") as aside,
            closing(read_through(plan, self._limits, tally, "Transforming")) as batches,
        ):
            for chunk, batch in batches:
                aside.writelines(to_json(reject) + b"\n" for reject in batch.rejects)
                assert batch.rows is not None
                if batch.rows.num_rows:
                    where = (
                        f", on the rows from line {chunk.range.first_line:,} of {chunk.part.name}"
                    )
                    self._apply(plan, batch.rows, output, where)
            if self._names is None:
                self._apply(plan, pa.RecordBatch.from_pylist([], plan.arrow_schema), output, "")
        declared = Declared(format="a transform's", types=list(map(_common, self._types)))
        data = DataFile(
            name=plan.name,
            file=Stamped.of(rows),
            sha256=checksum(rows),
            side_files=[],
            declared=declared,
        )
        result = make_plan([data], Reading())
        sources = {column.name: column.source_name for column in plan.table_columns}
        return result.replace(
            key=key_of(key, result.key),
            columns=[
                c.replace(source_name=sources.get(c.source_name, c.source_name))
                for c in result.columns
            ],
            findings=[*plan.findings, f"transformed by {self._spec}"],
            warnings=tally.warnings(plan),
            origin=Origin(
                parts=plan.parts,
                rejects=Stamped.of(rejects),
                rejected=tally.rejected,
                dropped=tally.dropped + self._dropped,
                added=self._added,
                skipped=tally.skipped,
            ),
        )

    def _apply(self, plan: Plan, rows: pa.RecordBatch, output: IO[bytes], where: str) -> None:
        import pandas as pd

        from tablehaul.columnar.frames import arrow_table, nullable_frame

        columns = plan.table_columns
        frame = nullable_frame(fixed_batch(rows, columns, fixed_schema(columns)))
        with _blaming(self._spec, where):
            result = self._function(frame)
        if not isinstance(result, pd.DataFrame) or result.columns.empty:
            what = "no columns" if isinstance(result, pd.DataFrame) else type(result).__name__
            raise TablehaulError(
                f"The transform {self._spec} returned {what}.", "Return a DataFrame."
            )
        table = arrow_table(result)
        if self._names is None:
            self._names, self._types = table.column_names, [set() for _ in table.columns]
            output.write(header_line(table.column_names))
        if table.column_names != self._names:
            raise TablehaulError(
                f"The transform {self._spec} returned the columns {listed(table.column_names, 30)}"
                f"{where}, but before that {listed(self._names, 30)}.",
                "Return the same columns for every chunk.",
            )
        dates = {column.name for column in columns if column.type == "date"}
        table = pa.table(
            [
                _as_date(c) if n in dates else c
                for n, c in zip(self._names, table.columns, strict=True)
            ],
            self._names,
        )
        for kinds, column in zip(self._types, table.columns, strict=True):
            if column.type != pa.null():
                kinds.add(declared_type(column.type))
        for batch in table.to_batches():
            block = as_delimited(batch)
            self._allowance.spend(len(block))
            output.write(block)
        self._dropped += max(0, rows.num_rows - table.num_rows)
        self._added += max(0, table.num_rows - rows.num_rows)


def _as_date(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """pandas has dates as timestamps. They come back as dates, unless they were given a time."""
    if not pa.types.is_timestamp(column.type) or column.type.tz:
        return column
    days = column.cast(pa.date32(), safe=False)
    return days if days.cast(column.type).equals(column) else column


def _common(kinds: set[str]) -> str | None:
    """The type for a column that had these in its chunks. Without one, its values decide."""
    for family in (("bigint", "numeric"), ("bigint", "double precision"), ("date", "timestamp")):
        if kinds == set(family):
            return family[1]
    return next(iter(kinds)) if len(kinds) == 1 else None
