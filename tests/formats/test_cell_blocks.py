"""Cells that are handled a block at a time come out as they would one by one."""

import math

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from saved_formats import xlsx

from tablehaul.columnar.cells import CellType
from tablehaul.formats.spool import cell_block, grid_body
from tablehaul.formats.spool.cell_block import CellBlock, GridRow
from tablehaul.formats.workbook.sheet import sheet_blocks
from tablehaul.layout.outline import Block
from tablehaul.options import Reading


def block_of(*rows):
    (block,) = sheet_blocks([(line, row, ()) for line, row in enumerate(rows, 1)], Reading())
    return block


@given(st.lists(st.floats() | st.floats(-1e10, 1e10), min_size=1))
@example([-0.0, 1e-4, 9.9e-5, 1e9 - 0.5, 1e10 + 0.5, 1e16 - 2, 1e16, 1e8 + 2**-9])
def test_a_float_has_the_digits_that_python_prints(numbers):
    block = block_of(numbers)
    assert block.rows == [
        [str(int(n)) if n.is_integer() and abs(n) < 1e16 else repr(n) for n in numbers]
    ]
    assert (block.codes == CellType.NUMBER).tolist() == list(map(math.isfinite, numbers))


def test_white_space_alone_is_a_value_only_beside_another():
    block = block_of([" a\t", " ", ""], [" ", "\xa0", ""], [True, " ", 1])
    assert block.rows == [["a", " ", ""], ["", "", ""], ["True", " ", "1"]]
    assert np.flatnonzero(block.is_trimmed).tolist() == [0]


@given(st.lists(st.lists(st.sampled_from(["", "1a", "é2", "é", "Total"]), max_size=6), min_size=1))
@example([[]])
def test_a_block_is_measured_as_its_rows_are(rows):
    block = CellBlock.of([GridRow(1, [(CellType.STRING, text) for text in row]) for row in rows])
    *counts, totals = block.measures
    assert np.array_equal([*counts, totals > 0], Block.of(rows)[:4])


@pytest.mark.parametrize(
    ("module", "limit"),
    [(cell_block, "_BLOCK_SIZE"), (grid_body, "_PIECE_CELLS"), (grid_body, "_PIECE_BYTES")],
)
def test_a_merged_cell_reaches_into_the_next_block(read, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 1)
    rows = [["region", "n"], ["North", 1], [None, 2], [None, 3], ["South", 4], [None, 5]]
    (table,) = read(xlsx(A=rows, merged=["A2:A4"]), "t.xlsx").tables
    assert [row[0] for row in table.preview] == ["North"] * 3 + ["South", None]
