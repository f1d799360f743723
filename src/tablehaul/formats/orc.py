"""ORC, read with its types."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from tablehaul.errors import Damage, TablehaulError
from tablehaul.formats.contract import FileHead
from tablehaul.formats.spool.arrow_format import (
    MAX_READ_ROWS,
    ArrowFormat,
    checked,
    empty_batch,
)


class Orc(ArrowFormat):
    title = "ORC"

    def recognizes(self, head: FileHead) -> bool:
        # Text may begin with ORCID, but has neither a NUL so soon nor ORC's ending.
        is_binary = b"\0" in head.data[:256] or head.data[-5:-1] == b"\x03ORC"
        return head.data.startswith(b"ORC") and is_binary

    def batches(self, name: str, path: Path) -> Iterator[pa.RecordBatch]:
        try:
            yield from self._batches(path)
        except pa.ArrowInvalid as error:
            if "out of range for nanosecond" not in str(error):
                raise
            raise TablehaulError(
                f"{name} has a timestamp outside the years 1677 to 2262, which Arrow cannot read"
                " from ORC.",
                "Write it again as Parquet, or with that column as dates or text.",
            ) from None

    def _batches(self, path: Path) -> Iterator[pa.RecordBatch]:
        from pyarrow import dataset

        # Unlike pyarrow.orc, a fragment can be read in batches that are smaller than a stripe.
        with pa.OSFile(str(path)) as file:
            fragment = dataset.OrcFileFormat().make_fragment(file)
            yield checked(empty_batch(fragment.physical_schema))
            rows = 0
            for batch in fragment.to_batches(
                batch_size=MAX_READ_ROWS, batch_readahead=0, use_threads=False
            ):
                rows += batch.num_rows
                yield checked(batch)
            if rows != (stated := fragment.count_rows()):
                raise Damage(f"it has {rows:,} of its {stated:,} rows")
