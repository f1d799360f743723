"""What a side file says about a column."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from tablehaul.infer.candidates import is_missing, is_value

_AGREEMENT = 0.9


@dataclass(frozen=True)
class Attribute:
    name: str
    continuous: bool = False
    values: frozenset[str] = frozenset()
    """What it may hold, if the file lists that."""

    @classmethod
    def among(cls, name: str, values: Iterable[str]) -> Self:
        return cls(name, values=frozenset(map(_bare, values)))

    def holds(self, cell: str) -> bool:
        if is_missing(cell):
            return True
        return is_value(cell) if self.continuous else not self.values or _bare(cell) in self.values


def _bare(value: str) -> str:
    """Descriptions are loose with letter case and hyphens, and test files add a full stop."""
    value = value.strip().rstrip(".").lower()
    return re.sub(r"[-_ ']", "", value) or value


def agree(layout: list[Attribute], rows: list[list[str]]) -> bool:
    return len(layout) == len(rows[0]) and all(
        sum(map(attribute.holds, cells)) >= _AGREEMENT * len(cells)
        for attribute, cells in zip(layout, zip(*rows, strict=True), strict=True)
    )
