"""A report keeps its records, whatever stands around its table.

TABLES=20000 pytest tests/layout/test_random_tables.py   tries that many of each kind.
"""

import os
import random

import pytest

from tablehaul.layout.outline import Outline
from tablehaul.layout.tables import find_tables
from tablehaul.options import Reading

TABLES = int(os.environ.get("TABLES", 250))
WORDS = [
    "ash",
    "Birch",
    "cedar",
    "Elm",
    "fir",
    "hazel",
    "Oak",
    "pine",
    "north",
    "South",
    "river",
    "hill",
    "old",
    "New",
    "red",
    "green",
]
NAMES = [
    "id",
    "name",
    "day",
    "amount",
    "town",
    "share",
    "kind",
    "height",
    "remark",
    "stock",
    "owner",
    "grade",
]
TITLES = ["Table 4. Trees by district", "Prepared by the forestry office", "# exported", "2024"]
NOTES = [
    *("Source: the yearly survey", "Note: figures are rounded.", "* Provisional"),
    *("1 Includes the trees in parks.", "Last updated: May 2024"),
]


def phrase(chance, most):
    return " ".join(chance.choices(WORDS, k=chance.randint(1, most)))


TEXT_CELLS = [
    lambda chance: chance.choice(WORDS),
    lambda chance: phrase(chance, 3),
    lambda chance: phrase(chance, 7),
    lambda chance: f"{chance.choice('ABC')}{chance.randrange(999)}",
]
VALUE_CELLS = [
    lambda chance: str(chance.randrange(10)),
    lambda chance: str(chance.randrange(1700, 2200)),
    lambda chance: str(chance.randrange(2000, 2025)),
    lambda chance: f"{chance.uniform(-50, 900):.2f}",
    lambda chance: f"2024-03-{chance.randint(10, 28)}",
    lambda chance: chance.choice([*"123456789", "NA", "..", "<5", "unknown"]),
]


def random_table(chance, makers, gaps):
    columns = chance.choices(makers, k=chance.randint(2, 7))
    records = []
    for _ in range(chance.choice([2, 3, 5, 12, 40])):
        cells = [make(chance) for make in columns]
        kept = {chance.randrange(len(cells))} if chance.random() < gaps else range(len(cells))
        is_kept = (n in kept and (len(kept) == 1 or chance.random() > gaps) for n in range(9))
        record = [cell if keep else "" for cell, keep in zip(cells, is_kept, strict=False)]
        records.append(record if any(record) else cells)
    return chance.sample(NAMES, len(columns)), records


def surrounded(chance, header, records):
    """Return the grid of a file with this table, and the index of its first record."""
    is_padded = chance.random() < 0.5

    def lines(texts, most):
        chosen = chance.sample(texts, chance.randint(0, most))
        return [[text] + [""] * (len(header) - 1) * is_padded for text in chosen]

    def blank():
        return [[""] * (len(header) if is_padded else 0)] * chance.randint(0, 1)

    above = [*lines(TITLES, 2), *blank(), header]
    return Outline.of([*above, *records, *blank(), *lines(NOTES, 3)]), len(above)


def shown(grid):
    return "\n".join(",".join(grid.cells(index)) for index in range(len(grid)))


@pytest.mark.parametrize("gaps", [0, 0.25], ids=["full", "sparse"])
@pytest.mark.parametrize(
    "makers", [TEXT_CELLS, VALUE_CELLS, TEXT_CELLS + VALUE_CELLS], ids=["text", "values", "mixed"]
)
def test_records_stay_records(makers, gaps):
    exact = silent = 0
    for seed in range(TABLES):
        chance = random.Random(seed)
        header, records = random_table(chance, makers, gaps)
        grid, first = surrounded(chance, header, records)
        tables = find_tables("t", grid, Reading(), [], None)
        found = {index for table in tables for index in table.region.records(grid)}
        wanted = set(range(first, first + len(records)))
        if not any(table.warnings for table in tables) and (lost := wanted - found):
            # A record of one cell may look just like a group label or a note.
            assert all(grid.counts[i] == 1 for i in lost), (
                f"seed {seed} loses {lost}:\n{shown(grid)}"
            )
            silent += 1
        is_as_printed = [(table.names, table.continued) for table in tables] == [(header, [])]
        exact += found == wanted and is_as_printed
    assert exact >= (0.94 if gaps else 0.99) * TABLES
    assert silent <= 0.01 * TABLES
