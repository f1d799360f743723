"""How far a sheet's cells reach, which decides the time and memory that reading it takes."""

from collections.abc import Mapping
from dataclasses import dataclass

from tablehaul.errors import TablehaulError
from tablehaul.messages import counted, listed

# This is calamine's limit.
_MAX_CELLS = 100_000_000
# A sheet may span this many cells, and some more for each one that is filled.
_FREE_CELLS, _CELLS_FOR_FILLED = 5_000_000, 50


class SheetTooLarge(TablehaulError):
    """A sound sheet that is past a limit."""


@dataclass
class Extent:
    """The range from A1 to the last row and the last column that have a value."""

    rows: int = 0
    columns: int = 0
    filled: int = 0

    def add(self, row: int, column: int, cells: int = 1) -> None:
        """Note filled cells that end at this row and column, counted from 1."""
        self.filled += cells
        if row > self.rows:
            self.rows = row
        if column > self.columns:
            self.columns = column

    @property
    def excess(self) -> int:
        """Number of its cells that the filled ones do not account for."""
        return max(0, self.rows * self.columns - _CELLS_FOR_FILLED * self.filled)

    def __str__(self) -> str:
        letters, number = "", self.columns
        while number:
            number, letter = divmod(number - 1, 26)
            letters = chr(ord("A") + letter) + letters
        return f"A1:{letters}{self.rows}"


def check_extents(name: str, sheets: Mapping[str, Extent], *, are_held: bool = True) -> None:
    """Fail if sheets that are read together are nearly all empty, or too large to be held."""
    if sum(extent.excess for extent in sheets.values()) > _FREE_CELLS:
        title, extent = max(sheets.items(), key=lambda sheet: sheet[1].excess)
        raise SheetTooLarge(
            f"{name}: sheet {listed([title])} spans {extent} for only"
            f" {counted(extent.filled, 'value')}, which is too sparse to read.",
            "Delete the stray cells in its last row or column, or copy the table to a new sheet.",
        )
    for title, extent in sheets.items():
        if are_held and extent.rows * extent.columns > _MAX_CELLS:
            raise SheetTooLarge(
                f"{name}: sheet {listed([title])} spans {extent}, and the limit for a sheet is"
                f" {_MAX_CELLS:,} cells.",
                "Save it as CSV.",
            )
