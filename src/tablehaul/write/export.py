"""Export a table or a query to a file, or to a folder of partitions."""

import logging
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa

from tablehaul.errors import TablehaulError, stating
from tablehaul.messages import counted
from tablehaul.options import ExportOptions
from tablehaul.report import ExportReport
from tablehaul.runtime.progress import track
from tablehaul.write import partitions
from tablehaul.write.arrow_types import Typing, typed
from tablehaul.write.csv_file import write_csv
from tablehaul.write.database_rows import database_rows
from tablehaul.write.destination import Draft, drafting, is_remote, names_in, remove, resolved
from tablehaul.write.parquet_file import (
    check_appendable,
    schema_of,
    write_parquet,
    write_with_fastparquet,
)
from tablehaul.write.rows import Rows, check_count

log = logging.getLogger(__name__)


class _Outgrown(Exception):
    """A later value needs a wider type than the file was begun with."""


def export_rows(options: ExportOptions) -> ExportReport:
    place = resolved(options.to)
    with stating(f"{place} was not changed."):
        if options.partition_by:
            if options.append and is_remote(options.to):
                raise TablehaulError(
                    "Partitions at a URL cannot be appended to all at once.",
                    "Append to a local folder, or export to another prefix.",
                )
            partitions.check_replaceable(place, names_in(options.to))
        with (
            drafting(options.to, with_earlier=options.append) as draft,
            database_rows(
                options.table,
                options.query,
                order_by=options.partition_by,
                source_names=options.source_names,
                variable=options.database_variable,
            ) as rows,
        ):
            export = _Export(rows, draft, options)
            count = export.run()
    log.info("Wrote %s to %s", counted(count, "row"), place)
    return ExportReport(
        to=place,
        rows=count,
        appended=draft.earlier is not None,
        warnings=rows.warnings + (export.typing.warnings if export.is_typed else []),
    )


class _Export:
    def __init__(self, rows: Rows, draft: Draft, options: ExportOptions) -> None:
        self._rows = rows
        self._draft = draft
        self._options = options
        self._keys = [rows.fields[position] for position in rows.ordered_by]
        self._fields = [field for field in rows.fields if field not in self._keys]
        if not self._fields:
            raise TablehaulError("--partition-by leaves no column to write.", "Name fewer.")
        self.is_typed = options.file_format == "parquet"
        if self._keys:
            self._old = partitions.parts_in(draft.earlier, self._keys, options.file_format)
        else:
            self._old = [draft.earlier] if draft.earlier else []
        self._old_schema = schema_of(self._old[0]) if self._old and self.is_typed else None
        self.typing = Typing(self._fields, floats=options.floats, earlier=self._old_schema)
        self._read = 0

    def run(self) -> int:
        """Types are tried from the first rows. If later ones need more, it starts again, once."""
        for _ in range(2):
            with closing(self._observed()) as batches:
                first = list(islice(batches, 1))
                with suppress(_Outgrown):
                    count = self._write(self.typing.schema, chain(first, batches))
                    check_count(count, self._read)
                    return count
                for _ in batches:
                    pass
            remove(self._draft.path)
        raise TablehaulError(
            "The query gave other values when it was run again.",
            "Cast its numeric columns to a scale, such as numeric(20, 6), or pass --floats.",
        )

    def _observed(self) -> Generator[pa.RecordBatch, None, None]:
        self._read = 0
        label = f"Exporting {self._options.table or 'the query'}"
        with closing(self._rows.batches()) as batches, track(label, None) as advance:
            for batch in batches:
                if self.is_typed:
                    self.typing.observe(batch)
                self._read += batch.num_rows
                yield batch
                advance(batch.nbytes)

    def _write(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> int:
        path, earlier = self._draft
        if not self._keys:
            return self._write_file(path, schema, batches, earlier)
        if earlier and self._old:
            if self.is_typed:
                check_appendable(self._old_schema, schema, may_widen=False)
            else:
                self._write_file(path, schema, [], self._old[0])  # Checks the header.
                path.unlink()
            partitions.link_earlier(self._old, earlier, path)
        return partitions.write_partitions(
            path,
            self._keys,
            self._options.file_format,
            batches,
            lambda file, rows: self._write_file(file, schema, rows, None),
        )

    def _write_file(
        self, path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch], earlier: Path | None
    ) -> int:
        options = self._options
        if not self.is_typed:
            return write_csv(
                path,
                self._fields,
                batches,
                delimiter="\t" if options.file_format == "tsv" else ",",
                for_spreadsheet=options.for_spreadsheet,
                earlier=earlier,
            )
        write = write_parquet if options.engine == "pyarrow" else write_with_fastparquet
        return write(
            path,
            schema,
            self._typed(batches, schema),
            compression=options.compression,
            group_rows=options.batch_size,
            earlier=earlier,
        )

    def _typed(
        self, batches: Iterable[pa.RecordBatch], schema: pa.Schema
    ) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            if self.typing.schema != schema:
                raise _Outgrown
            yield typed(batch, schema)
