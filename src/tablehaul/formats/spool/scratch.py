"""A temporary file in which parsed rows wait, so that their source is parsed only once."""

import pickle
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

from tablehaul.runtime.disk import DiskBudget
from tablehaul.runtime.settings import home_folder


class Scratch(ExitStack):
    """A list on disk, which ends with the block. Several passes over it may be under way."""

    def __init__(self, name: str) -> None:
        super().__init__()
        folder = home_folder("unpacked")
        self._file = self.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
        self._budget = DiskBudget(folder, f"Reading {name}")
        self.end = 0
        """The position of the next item."""

    def append(self, item: object) -> None:
        """Add an item, before any is read."""
        data = pickle.dumps(item)
        self._budget.spend(len(data))
        self.end += self._file.write(data)

    def items(self, start: int = 0, end: int | None = None) -> Iterator[Any]:
        """Yield the items between two positions."""
        while start < (self.end if end is None else end):
            self._file.seek(start)
            item = pickle.load(self._file)
            start = self._file.tell()
            yield item
