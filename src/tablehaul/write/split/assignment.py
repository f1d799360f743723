"""The assignment of each row to a part of a split, regardless of the order of the rows.

Rows are ranked by their class and a seeded hash of their content, and the parts are then spread
evenly over the ranks. That makes the sizes exact, keeps the shares of the classes, and spreads
duplicate rows over the parts too.
"""

import hashlib
import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tablehaul.columnar.arrays import Array, scalar, to_numpy
from tablehaul.columnar.texts import as_postgres_texts
from tablehaul.errors import TablehaulError
from tablehaul.messages import Message, counted
from tablehaul.options import Splitting
from tablehaul.write.rows.base import Field, position_of
from tablehaul.write.split.sorter import Sorter

PARTS = ("train", "test", "validation")
TRAIN, TEST, VALIDATION = range(3)

_DEFAULT_TEST_SIZE = 0.2


class Assignment:
    """A collector of a split's rows, which then decides the part of each."""

    def __init__(self, fields: list[Field], options: Splitting, scratch: Path) -> None:
        names = [field.name for field in fields]
        self._options = options
        self._scratch = scratch
        self._sorter = Sorter(scratch / "ranks")
        self._rows = 0
        self._class_fields = (
            [fields[position_of(options.stratify, names)]] if options.stratify else []
        )
        self._hashed_fields = (
            [fields[position_of(options.group, names)]] if options.group else fields
        )

    @property
    def disk_size(self) -> int:
        """The bytes that it takes to sort the rows so far. Groups are sorted twice."""
        return self._sorter.disk_size * (2 if self._options.group else 1)

    def add(self, batch: pa.RecordBatch) -> None:
        """Count a batch's rows and, unless the split is by --head, store their sort keys."""
        rows = np.arange(self._rows, self._rows + batch.num_rows)
        self._rows += batch.num_rows
        if self._options.head:
            return
        hashes = self._hashes(batch, self._hashed_fields)
        classes = self._hashes(batch, self._class_fields) if self._class_fields else 0 * rows
        keys = (hashes, classes) if self._options.group else (classes, hashes)
        self._sorter.add(*keys, rows)

    def _hashes(self, batch: pa.RecordBatch, fields: list[Field]) -> Array:
        """Return a seeded 64-bit hash of each row's values in these fields."""
        # The hash is of the values' text, so that a table and its source give the same parts.
        # Doubles are normalised, because one value has several spellings. NUL is safe as the
        # separator and as the mark for NULL, because no text contains it.
        columns = [
            batch[f.name].cast(pa.float64()).cast(pa.string())
            if f.kind == "double precision" and not f.is_array
            else as_postgres_texts(batch[f.name])
            for f in fields
        ]
        seed = scalar(str(self._options.seed))
        rows = pc.binary_join_element_wise(
            seed, *columns, scalar("\0"), null_handling="replace", null_replacement="\0\0"
        )
        if len(fields) > 1:
            return _digests(rows)
        encoded = rows.dictionary_encode()  # A class or a group has many rows.
        return _digests(encoded.dictionary).take(to_numpy(encoded.indices, np.int32))

    def parts(self) -> Array:
        """Return the part of each row, in the order in which the rows were added."""
        train, test, validation = sizes = self._sizes()
        parts = np.full(self._rows, TRAIN, np.uint8)
        if self._options.head:
            parts[train:] = TEST
            parts[train : train + validation] = VALIDATION
        elif self._options.group:
            self._assign_groups(parts, sizes)
        else:
            start = 0
            for _, _, rows in self._sorter.pages():
                ranks = np.arange(start, start + len(rows))
                start += len(rows)
                before, is_test = self._spread(ranks, test, self._rows)
                _, is_validation = self._spread(ranks - before, validation, self._rows - test)
                parts[rows] = np.where(is_test, TEST, np.where(is_validation, VALIDATION, TRAIN))
        return parts

    def _sizes(self) -> tuple[int, int, int]:
        """Return the sizes of train, test and validation, or fail if a part would be empty."""
        options, rows = self._options, self._rows

        def count(size: float | None) -> int:
            if not size:
                return 0
            return math.ceil(Fraction(str(size)) * rows if size < 1 else size)

        validation = count(options.validation_size)
        test = (
            rows - validation - options.head
            if options.head
            else count(options.test_size or _DEFAULT_TEST_SIZE)
        )
        if test < 1 or test + validation >= rows:
            raise TablehaulError(
                f"With {counted(rows, 'row')}, {'test' if test < 1 else 'train'} would be empty.",
                Message.of("Change {--head}, {--test-size} or {--validation-size}."),
            )
        return rows - test - validation, test, validation

    def _spread(self, ranks: Array, picks: int, among: int) -> tuple[Array, Array]:
        """Spread `picks` picks evenly over `among` ranks.

        Return, for each of `ranks`, how many picks come before it and whether it is itself picked.
        """
        phase = int.from_bytes(hashlib.blake2s(b"%d" % self._options.seed).digest()) % among
        before = (ranks * picks + phase) // among
        return before, ((ranks + 1) * picks + phase) // among > before

    def _assign_groups(self, parts: Array, sizes: tuple[int, int, int]) -> None:
        """Assign the groups in the order of their least class, and then of their hash."""
        ranked, least = Sorter(self._scratch / "groups"), np.zeros(1, np.int64)
        for (hashes, classes, rows), is_first in _with_starts(self._sorter.pages(), key=0):
            least = _filled_down(classes[is_first], is_first, least[-1])
            ranked.add(least, hashes, rows)
        choices, chosen = self._choose(_group_sizes(ranked), sizes), np.zeros(1, np.uint8)
        taken = np.zeros(len(PARTS), np.int64)
        for (_, _, rows), is_first in _with_starts(ranked.pages(), key=1):
            starting = np.fromiter(choices, np.uint8, is_first.sum())
            parts[rows] = chosen = _filled_down(starting, is_first, chosen[-1])
            taken += np.bincount(chosen, minlength=len(PARTS))
        if any(size and not count for size, count in zip(sizes, taken, strict=True)):
            raise TablehaulError(
                f"{self._options.group} has too few groups to give each part one.",
                Message.of("Make the parts more equal, or try another {--seed}."),
            )

    def _choose(self, group_sizes: Iterable[int], sizes: tuple[int, int, int]) -> Iterator[int]:
        """Yield for each group the part that would otherwise be furthest behind its share."""
        train, test, validation = sizes
        taken, total = [0, 0, 0], 0
        for size in group_sizes:
            total += size
            done = total / self._rows
            lags = (train * done - taken[0], test * done - taken[1], validation * done - taken[2])
            part = lags.index(max(lags))
            taken[part] += size
            yield part


def _digests(texts: pa.Array) -> Array:
    """Return the BLAKE2s digest of each text, as a 64-bit integer."""
    # Copying a hash object is quicker than making one.
    blank, digests = hashlib.blake2s(digest_size=8).copy, []
    for text in texts.view(pa.binary()).to_pylist():
        digest = blank()
        digest.update(text)
        digests.append(digest.digest())
    return np.frombuffer(b"".join(digests), "<i8")


def _with_starts(pages: Iterable[Array], key: int) -> Iterator[tuple[Array, Array]]:
    """Yield each page with a mask of the rows at which one of the keys changes."""
    last = None
    for page in pages:
        values = page[key]
        yield page, np.append(values[0] != last, values[1:] != values[:-1])
        last = values[-1]


def _filled_down(values: Array, is_first: Array, earlier: Array) -> Array:
    """Give each row its group's value. A group that began on an earlier page has `earlier`."""
    return np.append(earlier, values).take(np.cumsum(is_first))


def _group_sizes(ranked: Sorter) -> Iterator[int]:
    """Yield the number of rows in each group."""
    unfinished = 0
    for _, is_first in _with_starts(ranked.pages(), key=1):
        starts = np.flatnonzero(is_first)
        *sizes, unfinished = np.diff(starts, prepend=-unfinished, append=len(is_first)).tolist()
        yield from filter(None, sizes)
    yield unfinished
