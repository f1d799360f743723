"""Parquet files, in row groups of a bounded size."""

import os
import shutil
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tablehaul.errors import TablehaulError
from tablehaul.messages import Message, MessageLike
from tablehaul.runtime.disk import BLOCK

_ROW_GROUP_BYTES = 32 << 20
_COLUMN_CHUNK_BYTES = 200
_MARK_BYTES, _END_BYTES = 4, 8


class _RowGroups:
    """The regrouping of `row_groups`, for a caller that has one batch at a time."""

    def __init__(self, rows: int | None) -> None:
        self._rows = rows
        self._group: list[pa.RecordBatch] = []
        self._count = self._size = 0

    def add(self, batch: pa.RecordBatch) -> Iterator[pa.Table]:
        """Take a batch, and yield the groups that it completes."""
        while batch.num_rows:
            taken = batch.slice(0, self._rows - self._count) if self._rows else batch
            batch = batch.slice(taken.num_rows)
            self._group.append(taken)
            self._count += taken.num_rows
            self._size += taken.nbytes + _COLUMN_CHUNK_BYTES * taken.num_columns
            if self._count == self._rows if self._rows else self._size >= _ROW_GROUP_BYTES:
                yield from self.rest()

    def rest(self) -> Iterator[pa.Table]:
        """Yield the group that is still open, if it has any rows."""
        group, self._group, self._count, self._size = self._group, [], 0, 0
        if group:
            yield pa.Table.from_batches(group)


def row_groups(batches: Iterable[pa.RecordBatch], rows: int | None) -> Iterator[pa.Table]:
    """Regroup batches into tables of `rows` rows, or else of about the same size in bytes."""
    groups = _RowGroups(rows)
    for batch in batches:
        yield from groups.add(batch)
    yield from groups.rest()


class GroupWriter(ExitStack):
    """A writer of batches to an open file, which is complete once the writer is left."""

    def __init__(
        self, file: Any, schema: pa.Schema, compression: str = "zstd", group_rows: int | None = None
    ) -> None:
        super().__init__()
        self._groups = _RowGroups(group_rows)
        self._writer = self.enter_context(
            pq.ParquetWriter(
                file,
                schema,
                compression=compression,
                store_decimal_as_integer=True,
                # fastparquet fails on booleans and lists in version 2 pages.
                data_page_version="1.0",
                write_batch_size=16_384,  # A tenth quicker than the default of 1,024.
                # Giving up early on a column of distinct values saves a quarter of the time.
                dictionary_pagesize_limit=1 << 17,
            )
        )
        self.push(lambda error, *_: None if error else self._write(self._groups.rest()))

    def write(self, batch: pa.RecordBatch) -> None:
        self._write(self._groups.add(batch))

    def _write(self, groups: Iterable[pa.Table]) -> None:
        for group in groups:
            self._writer.write_table(group, group.num_rows)


def write_parquet(
    path: Path,
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    *,
    compression: str = "zstd",
    group_rows: int | None = None,
    earlier: Path | None = None,
) -> int:
    """Write the rows, after those of an `earlier` file if given, and return how many were added."""
    earlier_rows = 0
    if earlier:
        old = read_schema(earlier)
        check_appendable(old, schema, may_widen=True)
        schema = pa.schema(map(schema.field, old.names))
        earlier_rows = pq.read_metadata(earlier).num_rows
        batches = chain(
            _read_batches(earlier, schema), (batch.select(schema.names) for batch in batches)
        )
    with path.open("wb") as file, GroupWriter(file, schema, compression, group_rows) as writer:
        for batch in batches:
            writer.write(batch)
    return int(pq.read_metadata(path).num_rows) - earlier_rows


def extend_parquet(earlier: Path, path: Path, batches: Iterable[pa.RecordBatch]) -> None:
    """Write a copy of an earlier file with more rows of its schema, without decoding its own.

    A file is a mark, the row groups, the footer with their offsets, its size, and the mark again.
    """
    footer, schema = pq.read_metadata(earlier), pq.read_schema(earlier)
    with pa.OSFile(str(path), "wb") as file, GroupWriter(file, schema) as writer:
        # The writer has put the first mark, and takes each offset from the file's position.
        with pa.OSFile(str(earlier)) as old:
            end = old.size() - footer.serialized_size - _END_BYTES
            for start in range(_MARK_BYTES, end, BLOCK):
                file.write(old.read_at(min(BLOCK, end - start), start))
        for batch in batches:
            writer.write(batch)
    added, both = pq.read_metadata(path), pa.BufferOutputStream()
    footer.append_row_groups(added)
    footer.write_metadata_file(both)
    with path.open("r+b") as ending:
        ending.seek(-added.serialized_size - _END_BYTES, os.SEEK_END)
        ending.write(both.getvalue()[_MARK_BYTES:])
        ending.truncate()


def _read_batches(path: Path, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Yield the rows of a Parquet file, cast to `schema`."""
    with pq.ParquetFile(path) as file:
        # Groups are read one by one, because otherwise the reader's memory grows with the file.
        for group in range(file.num_row_groups):
            for batch in file.iter_batches(16_384, [group], use_threads=False):
                yield batch.cast(schema)


def read_schema(path: Path) -> pa.Schema:
    """Return the schema of the Parquet file that is to be appended to."""
    try:
        return pq.read_schema(path)
    except pa.ArrowInvalid:
        raise TablehaulError(
            "The file to append to is not Parquet, or is damaged.", "Write another file."
        ) from None


def whole_digits(files: list[Path], schema: pa.Schema) -> dict[str, int]:
    """Return the most digits before the point in each decimal column, where the footers tell."""
    scales = {c.name: c.type.scale for c in schema if pa.types.is_decimal(c.type)}
    greatest, unknown = dict.fromkeys(scales, 0), set()
    for metadata in map(pq.read_metadata, files if scales else []):
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            for chunk in map(group.column, range(group.num_columns)):
                name, found = chunk.path_in_schema, chunk.statistics
                if name not in scales or (found is not None and not found.num_values):
                    continue
                if found is None or not found.has_min_max:
                    unknown.add(name)
                    continue
                for raw in (found.min_raw, found.max_raw):
                    number = raw if isinstance(raw, int) else int.from_bytes(raw, signed=True)
                    greatest[name] = max(greatest[name], abs(number))
    return {n: max(1, len(str(greatest[n])) - scales[n]) for n in scales if n not in unknown}


def needs_widening(old: pa.Schema, new: pa.Schema) -> bool:
    """Return whether a file must be rewritten to match new rows. Fail if that would not help."""
    check_appendable(old, new, may_widen=True)
    return any(
        _comparison_key(old.field(column.name).type, False) != _comparison_key(column.type, False)
        for column in new
    )


def check_appendable(old: pa.Schema, new: pa.Schema, *, may_widen: bool) -> None:
    """Raise an error unless rows with the schema `new` can be appended to a file with `old`.

    With `may_widen`, decimals may differ in precision and scale, and take the place of integers.
    """
    differences = [f"{name} is only in the file" for name in old.names if name not in new.names]
    differences += [f"{name} is not in the file" for name in new.names if name not in old.names]
    for name in (name for name in new.names if name in old.names):
        was, now = old.field(name).type, new.field(name).type
        if may_widen and pa.types.is_integer(was) and _holds_integers(now, was):
            continue
        if _comparison_key(was, may_widen) != _comparison_key(now, may_widen):
            differences.append(f"{name} is {was} in the file, but {now} in the new rows")
    if differences:
        raise TablehaulError(
            f"The schemas differ: {'; '.join(differences[:10])}.",
            Message.of("Select and cast the columns with {--query}, or write another file."),
        )


def _holds_integers(kind: pa.DataType, integers: pa.DataType) -> bool:
    is_wider = pa.types.is_signed_integer(kind) and kind.bit_width > integers.bit_width
    return bool(is_wider or pa.types.is_decimal(kind))


def _comparison_key(kind: pa.DataType, may_widen: bool) -> object:
    """Return a value that is equal for types that can be appended to each other."""
    if pa.types.is_list(kind):
        return [_comparison_key(kind.value_type, may_widen)]
    if pa.types.is_decimal(kind) and may_widen:
        return "decimal"
    return pa.string() if kind == pa.large_string() else kind


def write_with_fastparquet(
    path: Path,
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    *,
    compression: str,
    group_rows: int | None,
    earlier: Path | None,
) -> int:
    """Write as `write_parquet` does, but with fastparquet, refusing values that it would alter."""
    from tablehaul.columnar.frames import nullable_frame

    for column in schema:
        kind = column.type
        if pa.types.is_decimal(kind):
            raise _lossy_error(f"{column.name} is {kind}", Message.of("Pass {--floats}, or use"))
        if pa.types.is_date(kind) or pa.types.is_time(kind) or pa.types.is_list(kind):
            raise _lossy_error(
                f"{column.name} is {kind}", Message.of("Cast it in {--query}, or use")
            )
    schema = pa.schema(c.with_type(getattr(c.type, "storage_type", c.type)) for c in schema)
    encodings = {c.name: "bytes" if c.type == pa.binary() else "utf8" for c in schema}
    earlier_rows = 0
    if earlier:
        check_appendable(read_schema(earlier), schema, may_widen=False)
        earlier_rows = pq.read_metadata(shutil.copyfile(earlier, path)).num_rows

    def write(group: pa.Table, append: bool) -> None:
        for column in group.schema:
            if pa.types.is_floating(column.type) and pc.any(pc.is_nan(group[column.name])).as_py():
                raise _lossy_error(f"{column.name} holds NaN", "Use")
        _fastparquet(
            str(path),
            nullable_frame(group.cast(schema)),
            compression=None if compression == "none" else compression,
            write_index=False,
            object_encoding=encodings,
            append=append,
        )

    if not earlier:
        write(schema.empty_table(), append=False)
    for group in row_groups(batches, group_rows):
        write(group, append=True)
    return int(pq.read_metadata(path).num_rows) - earlier_rows


def _fastparquet(*arguments: object, **options: object) -> None:
    """Call `fastparquet.write`, with its deprecation warnings silenced."""
    import fastparquet

    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        fastparquet.write(*arguments, **options)


def _lossy_error(what: str, fix: MessageLike) -> TablehaulError:
    """Return the error for a column that fastparquet would not write exactly."""
    return TablehaulError(
        f"{what}, which fastparquet would alter.", Message.of("{fix} {--engine:pyarrow}.", fix=fix)
    )
