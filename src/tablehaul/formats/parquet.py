"""Parquet as delimited text, with its types declared."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tablehaul.errors import TablehaulError
from tablehaul.formats import Converted, Declared
from tablehaul.formats.arrow import as_delimited, declared_type, header_line

_BATCH_VALUES = 250_000


def convert(name: str, path: Path) -> Iterator[Converted]:
    with _damage(name), pq.ParquetFile(path) as file:
        # pandas stores an index without a name under such a one.
        schema = file.schema_arrow
        kept = [i for i, field in enumerate(schema) if not field.name.startswith("__index_level_")]
        declared = Declared(format="Parquet", types=[declared_type(schema.types[i]) for i in kept])
        yield Converted(name, declared, _blocks(name, file, kept))


def _blocks(name: str, file: pq.ParquetFile, kept: list[int]) -> Iterator[bytes]:
    yield header_line([file.schema_arrow.names[index] for index in kept])
    rows = max(1, _BATCH_VALUES // max(1, len(kept)))
    with _damage(name):
        for group in range(file.num_row_groups):
            for batch in file.iter_batches(rows, [group], use_threads=False):
                yield as_delimited(batch.select(kept))


@contextmanager
def _damage(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise TablehaulError(
            f"{name} is a corrupt or incomplete Parquet file ({error}).", "Get a fresh copy."
        ) from None
