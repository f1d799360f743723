"""Give each row its part of a split, whatever order the rows come in.

Rows are ranked by their class and a seeded hash of their content, and the parts are then spread
evenly over the ranks. That makes sizes exact, keeps class shares, and spreads equal rows too.
SQLite does the sorting, on disk.
"""

import hashlib
import math
import sqlite3
import struct
from collections.abc import Iterator
from fractions import Fraction
from itertools import groupby, repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tablehaul.columnar.arrays import Array, scalar
from tablehaul.errors import TablehaulError
from tablehaul.messages import counted
from tablehaul.options import Splitting
from tablehaul.write.rows import Field, position_of

PARTS = ("train", "test", "validation")
TRAIN, TEST, VALIDATION = range(3)

_DEFAULT_TEST_SIZE = 0.2
_PAGE = 100_000


class Assignment:
    def __init__(self, fields: list[Field], options: Splitting, sorter: sqlite3.Connection) -> None:
        names = [field.name for field in fields]
        self._options = options
        self._sorter = sorter
        self._rows = 0
        self._class = [fields[position_of(options.stratify, names)]] if options.stratify else []
        self._unit = [fields[position_of(options.group, names)]] if options.group else fields
        sorter.executescript("PRAGMA journal_mode = OFF; CREATE TABLE ranks (class, hash)")

    def add(self, batch: pa.RecordBatch) -> None:
        self._rows += batch.num_rows
        if not self._options.head:
            classes = self._hashes(batch, self._class) if self._class else repeat(0)
            ranks = zip(classes, self._hashes(batch, self._unit), strict=False)
            self._sorter.executemany("INSERT INTO ranks VALUES (?, ?)", ranks)

    def _hashes(self, batch: pa.RecordBatch, fields: list[Field]) -> list[int]:
        # A double has several spellings. No text has a NUL.
        columns = [
            batch[f.name].cast(pa.float64()).cast(pa.string())
            if f.kind == "float8" and not f.is_array
            else batch[f.name]
            for f in fields
        ]
        seed = scalar(str(self._options.seed))
        rows = pc.binary_join_element_wise(
            seed, *columns, scalar("\0"), null_handling="replace", null_replacement="\0\0"
        )
        digests = b"".join(
            hashlib.blake2s(row, digest_size=8).digest()
            for row in rows.view(pa.binary()).to_pylist()
        )
        return list(struct.unpack(f"<{len(rows)}q", digests))

    def parts(self) -> Array:
        """Each row's part, in the order in which they were added."""
        train, test, validation = sizes = self._sizes()
        parts = np.full(self._rows, TRAIN, np.uint8)
        if self._options.head:
            parts[train:] = TEST
            parts[train : train + validation] = VALIDATION
        elif self._options.group:
            self._by_group(parts, sizes)
        else:
            start = 0
            for rows in self._ranked():
                ranks = np.arange(start, start := start + len(rows))
                before, is_test = self._spread(ranks, test, self._rows)
                _, is_validation = self._spread(ranks - before, validation, self._rows - test)
                parts[rows] = np.where(is_test, TEST, np.where(is_validation, VALIDATION, TRAIN))
        return parts

    def _sizes(self) -> tuple[int, int, int]:
        options, rows = self._options, self._rows

        def count(size: float | None) -> int:
            return math.ceil(Fraction(str(size)) * rows if size and size < 1 else size or 0)

        validation = count(options.validation_size)
        test = (
            rows - validation - options.head
            if options.head
            else count(options.test_size or _DEFAULT_TEST_SIZE)
        )
        if test < 1 or test + validation >= rows:
            raise TablehaulError(
                f"With {counted(rows, 'row')}, {'test' if test < 1 else 'train'} would be empty.",
                "Change --head, --test-size or --validation-size.",
            )
        return rows - test - validation, test, validation

    def _ranked(self) -> Iterator[Array]:
        cursor = self._sorter.execute("SELECT rowid - 1 FROM ranks ORDER BY class, hash")
        while page := cursor.fetchmany(_PAGE):
            yield np.array(page).ravel()

    def _spread(self, ranks: Array, picks: int, among: int) -> tuple[Array, Array]:
        """With `picks` spread evenly: how many come before each rank, and whether it is one."""
        phase = int.from_bytes(hashlib.blake2s(b"%d" % self._options.seed).digest()) % among
        before = (ranks * picks + phase) // among
        return before, ((ranks + 1) * picks + phase) // among > before

    def _by_group(self, parts: Array, sizes: tuple[int, int, int]) -> None:
        """Each group goes to the part that would otherwise be furthest behind its share."""
        ranked = self._sorter.execute(
            "SELECT hash, count(*) OVER whole, rowid - 1 FROM ranks"
            " WINDOW whole AS (PARTITION BY hash) ORDER BY min(class) OVER whole, hash"
        )
        taken = [0, 0, 0]
        for (_, size), members in groupby(ranked, lambda row: row[:2]):
            done = (sum(taken) + size) / self._rows
            part = max(range(3), key=lambda part: sizes[part] * done - taken[part])
            taken[part] += size
            for _, _, row in members:
                parts[row] = part
        if any(size and not count for size, count in zip(sizes, taken, strict=True)):
            raise TablehaulError(
                f"{self._options.group} has too few groups to give each part one.",
                "Make the parts more equal, or try another --seed.",
            )
