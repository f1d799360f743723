"""A merge sort on disk, of row numbers by two 64-bit keys."""

import math
from bisect import bisect
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tablehaul.columnar.arrays import Array

_RUN_ROWS = 1 << 18  # About this many records are sorted in memory at a time.
_SAMPLE_STEP = 1 << 10
_RECORD = np.dtype((np.int64, 3))


class _Run(NamedTuple):
    """Sorted records in the file."""

    span: range
    samples: Array
    """The first record, and then one for each `_SAMPLE_STEP`."""


class Sorter:
    """Records of two keys and a row number, which are kept in a file as sorted runs."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._unsorted: list[Array] = []
        self._runs: list[_Run] = []
        self._written = 0

    @property
    def disk_size(self) -> int:
        return self._written * _RECORD.itemsize

    def add(self, first_keys: Array, second_keys: Array, rows: Array) -> None:
        self._unsorted.append(np.column_stack([first_keys, second_keys, rows]))
        if sum(map(len, self._unsorted)) >= _RUN_ROWS:
            self._write_run()

    def pages(self) -> Iterator[Array]:
        """Yield all records in order, a page at a time, as its first keys, second keys and rows."""
        self._write_run()
        samples, step = _sorted([run.samples for run in self._runs]), _RUN_ROWS // _SAMPLE_STEP
        taken = [0] * len(self._runs)
        # Samples at equal steps cut the records into pages of about equal size.
        for last in [*map(tuple, samples[step::step]), (math.inf,)]:
            blocks = []
            for index, run in enumerate(self._runs):
                end = bisect(run.samples, last, key=tuple) * _SAMPLE_STEP
                block = self._read(run.span[taken[index] : end])
                blocks.append(block[: bisect(block, last, key=tuple)])
                taken[index] += len(blocks[-1])
            if any(map(len, blocks)):
                yield _sorted(blocks).T

    def _write_run(self) -> None:
        if not self._unsorted:
            return
        records, self._unsorted = _sorted(self._unsorted), []
        with self._path.open("ab") as file:
            file.write(records.data)
        span = range(self._written, self._written + len(records))
        self._runs.append(_Run(span, records[::_SAMPLE_STEP].copy()))
        self._written = span.stop

    def _read(self, span: range) -> Array:
        return np.fromfile(self._path, _RECORD, len(span), offset=span.start * _RECORD.itemsize)


def _sorted(blocks: list[Array]) -> Array:
    records = np.concatenate(blocks)
    return records.take(np.lexsort(records.T[::-1]), axis=0)
