"""Empty cells that take the value above them."""

import json
import pickle
from dataclasses import replace

import pyarrow as pa
import pytest
from saved_formats import parquet, xlsx

from tablehaul.errors import TablehaulError
from tablehaul.options import IngestOptions
from tablehaul.plan.batches import chunks_of, read_chunk
from tablehaul.plan.inspection import inspect
from tablehaul.plan.planning import make_plan

NAMES = ["Year", "Land", "n"]
ROWS = [[None, "CH", 1], [2019, None, 2], [None, None, 3], [None, "NA", 4], [2020, None, 5]]
FILLED = [[None, "CH", 1], [2019, "CH", 2], [2019, "CH", 3], [2019, "NA", 4], [2020, "NA", 5]]
OBJECTS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]
CSV = 'Year,Land,n\n,CH,1\n2019,,2\n,"",3\n,NA,4\n2020,,5\n'


def rows_at_any_size(path, continued=(), **values):
    """Return the rows, which must not depend on the chunks, their order or their process."""
    options = IngestOptions.parse(IngestOptions.grouped({"source": path, "table": "t", **values}))
    plan = inspect(options, 0)[1]["t"]
    if continued:
        tables = [table.replace(continued=continued) for table in plan.source_tables]
        plan = make_plan(tables, options.reading, options.cleaning)
    found = []
    for size in (1, 20, 1 << 20):
        chunks = [
            replace(chunk, above=pickle.loads(pickle.dumps(chunk.above)))
            for chunk in chunks_of(plan, size)
        ]
        batches = [read_chunk(chunk).rows for chunk in reversed(chunks)]
        found.append([[*row.values()] for rows in reversed(batches) for row in rows.to_pylist()])
    assert found[0] == found[1] == found[2]
    return found[0]


@pytest.mark.parametrize(
    "content",
    [CSV, json.dumps(OBJECTS), xlsx(A=[NAMES, *ROWS]), parquet(pa.Table.from_pylist(OBJECTS))],
    ids=["csv", "json", "xlsx", "parquet"],
)
def test_every_format_is_filled_across_chunks(write, home, content):
    assert rows_at_any_size(write(content, "t"), fill_down=["Year", "land"]) == FILLED


def test_a_run_ends_with_its_file_and_at_a_malformed_record(write, home):
    write('k,n\na,1\n,2\nb,3,x\n,4\n"NULL",5\n,6\nNULL,NULL\n,8\nc,9\n', "in/1.csv")
    folder = write("n,k\n10,\n11,d\n", "in/2.csv").parent
    rows = rows_at_any_size(folder, fill_down="key", rename="k=key", max_rejects=1)
    assert [key for key, _ in rows] == ["a", "a", None, "NULL", "NULL", None, None, "c", None, "d"]
    lines = write('{"k": "a"}\n{"k": "b", \n{"n": 1}\n', "t.jsonl")
    with pytest.raises(TablehaulError, match=r"line 2 is malformed.*--fill-down cannot tell"):
        rows_at_any_size(lines, fill_down="k")


def test_continued_columns_stay_within_their_group_and_those_to_their_left(write, home):
    path = write("a,b,n,group label\nA,x,1,G\n,,2,G\nB,,3,G\n,,4,G\n,y,5,G\n,,6,H\nC,z,7,H\n")
    assert [row[:2] for row in rows_at_any_size(path, continued=[0, 1])] == [
        *(["A", "x"], ["A", "x"], ["B", None], ["B", None], ["B", "y"], [None, None], ["C", "z"])
    ]
    asked = rows_at_any_size(path, continued=[0, 1], fill_down="b")
    assert [row[1] for row in asked] == list("xxxxyyz")


def test_cells_are_filled_before_checks_and_dropna(load, db):
    options = {"fill_down": "year,land", "not_null": "land", "chunk_size": 10}
    assert load(CSV, dropna=True, key="year,n", **options).report.dropped == 1
    assert db("table t order by n") == list(map(tuple, FILLED[1:]))
    with pytest.raises(TablehaulError, match='no column "place", which --fill-down names'):
        load(CSV, fill_down="place")
