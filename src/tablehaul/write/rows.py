"""Rows on their way out. Whatever their origin, values travel as the text that PostgreSQL gives."""

from collections import Counter
from collections.abc import Generator
from typing import NamedTuple, Protocol

import pyarrow as pa

from tablehaul.errors import TablehaulError
from tablehaul.messages import listed
from tablehaul.plan.column_names import snake_case


class Field(NamedTuple):
    name: str
    kind: str
    """PostgreSQL's own short name for its type, such as int8. Any other is written as text."""
    digits: tuple[int, int] | None = None
    """A numeric's declared precision and scale."""
    is_array: bool = False


class Rows(Protocol):
    fields: list[Field]
    warnings: list[str]
    ordered_by: list[int]
    """The positions of the fields that the rows were asked to be sorted by."""

    def batches(self) -> Generator[pa.RecordBatch, None, None]:
        """All rows, the same each time, as columns of text. It fails if any went missing."""


def check_names(names: list[str]) -> None:
    if not names:
        raise TablehaulError("There are no columns.", "Check the table or the query.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise TablehaulError(
            f"Several columns are called {listed(repeated)}.", "Give each its own name with AS."
        )


def position_of(name: str, names: list[str]) -> int:
    for spelling in (name, snake_case(name)):
        if spelling in names:
            return names.index(spelling)
    raise TablehaulError(
        f"There is no column {listed([name])}.",
        f"The columns are {listed(names, 30)}.",
    )


def check_count(written: int, expected: int) -> None:
    if written != expected:
        raise TablehaulError(
            f"{written:,} rows were written, but there are {expected:,}.", "Run again."
        )
