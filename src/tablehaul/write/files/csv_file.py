"""CSV and TSV files.

As in PostgreSQL, NULL is an empty field, and the empty string is a pair of quotes.
"""

import codecs
import csv
import shutil
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from tablehaul.columnar.arrays import repeated, scalar, string_parts
from tablehaul.columnar.column_types import INTEGER_TYPES
from tablehaul.errors import TablehaulError
from tablehaul.messages import listed
from tablehaul.runtime.parallel import parallel_map
from tablehaul.write.rows.base import Field

# Values of these types need neither quotes nor protection from a spreadsheet.
_PLAIN_KINDS = {*INTEGER_TYPES, "boolean", "real", "double precision", "numeric", "date", "time"}
_WORKERS = 2
_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"


def write_csv(
    path: Path,
    fields: list[Field],
    batches: Iterable[pa.RecordBatch],
    *,
    delimiter: str = ",",
    for_spreadsheet: bool = False,
    earlier: Path | None = None,
) -> int:
    """Write the rows, after those of an `earlier` file if given, and return how many were added."""

    def format_cells(values: pa.Array, column: Field) -> pa.Array:
        if column.kind in _PLAIN_KINDS and not column.is_array:
            return values
        if for_spreadsheet:
            values = pc.replace_substring_regex(values, _FORMULA, r"'\1", max_replacements=1)
        # A spreadsheet may split at a semicolon or a tab, whatever the file's separator.
        separators = ",;\t" if for_spreadsheet else delimiter
        needs_quotes = pc.match_substring_regex(
            values, rf'["\r\n{separators}]|^[\s\x{{feff}}]|\s$|^(\\\.)?$'
        )
        if not pc.any(needs_quotes).as_py():
            return values
        doubled, quote = pc.replace_substring(values, '"', '""'), scalar('"')
        return pc.if_else(
            needs_quotes, pc.binary_join_element_wise(quote, doubled, quote, scalar("")), values
        )

    def join_lines(columns: list[pa.Array]) -> memoryview:
        rows = pc.binary_join_element_wise(*columns, scalar(delimiter), null_handling="replace")
        ended = pc.binary_join_element_wise(rows, scalar(""), scalar("\n"))
        return string_parts(ended)[1].data

    def format_batch(batch: pa.RecordBatch) -> tuple[int, memoryview]:
        cells = [format_cells(column.texts(batch), column) for column in fields]
        return batch.num_rows, join_lines(cells)

    header = join_lines(
        [format_cells(repeated(column.name, 1), Field("", "text")) for column in fields]
    )
    count = 0
    with path.open("wb+") as file:
        if earlier and earlier.stat().st_size:
            _check_header(earlier, bytes(header).decode(), delimiter)
            with earlier.open("rb") as old:
                shutil.copyfileobj(old, file)
            file.seek(-1, 2)
            if file.read(1) != b"\n":
                file.write(b"\n")
        else:
            file.write((codecs.BOM_UTF8 if for_spreadsheet else b"") + header)
        with parallel_map(format_batch, batches, _WORKERS) as formatted:
            for rows, lines in formatted:
                file.write(lines)
                count += rows
    return count


def _check_header(earlier: Path, header: str, delimiter: str) -> None:
    """Raise an error unless the file to append to has the same columns as `header`."""
    with earlier.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        old = next(csv.reader(file, delimiter=delimiter))
    new = next(csv.reader(header.splitlines(keepends=True), delimiter=delimiter))
    if old != new:
        raise TablehaulError(
            f"The file has the columns {listed(old, 30)}, but the rows have {listed(new, 30)}.",
            "Select the same columns in the same order, or write another file.",
        )
