"""Column names from a C4.5 .names file: the classes, and then one entry for each attribute."""

import re
from dataclasses import dataclass

from tablehaul.read.survey import is_missing, is_value

_ATTRIBUTE = re.compile(r"((?:\\.|[^:\\])+):\s*(.*)")


@dataclass(frozen=True)
class Attribute:
    name: str
    continuous: bool = False
    values: frozenset[str] = frozenset()
    """What it may hold, if the file lists that."""

    def holds(self, cell: str) -> bool:
        if is_missing(cell):
            return True
        if self.continuous:
            return is_value(cell)
        # Test files often end each record with a full stop.
        return not self.values or cell.rstrip(".").lower() in self.values


def attributes_for(text: str, rows: list[list[str]]) -> list[Attribute] | None:
    """The columns that `text` describes, provided that the rows agree with them."""
    entries = _entries(text)
    if len(entries) < 2 or ":" in entries[0] or not rows:
        return None
    attributes = []
    for entry in entries[1:]:
        if not (found := _ATTRIBUTE.fullmatch(entry)):
            return None
        attributes.append(_attribute(re.sub(r"\\(.)", r"\1", found[1]).strip(), found[2]))
    target = _attribute("class", entries[0])
    # The class is last by the format's rule. C5.0 names one of the attributes instead.
    for layout in ([*attributes, target], attributes, [target, *attributes]):
        if len(layout) == len(rows[0]) and all(
            sum(map(attribute.holds, cells)) >= 0.9 * len(cells)
            for attribute, cells in zip(layout, zip(*rows, strict=True), strict=True)
        ):
            return layout
    return None


def _entries(text: str) -> list[str]:
    entries: list[str] = []
    for line in text.splitlines():
        if line := re.sub(r"(?<!\\)\|.*", "", line).strip():
            if entries and entries[-1].endswith((",", ":")):
                entries[-1] += line
            else:
                entries.append(line)
    return entries


def _attribute(name: str, definition: str) -> Attribute:
    definition = definition.rstrip(". ").lower()
    if "," not in definition:
        return Attribute(name, continuous=definition == "continuous")
    return Attribute(name, values=frozenset(v.strip().rstrip(".") for v in definition.split(",")))
