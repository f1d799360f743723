"""Arrow's files and streams, Feather and ORC are read as Parquet is."""

import io
import random
import warnings
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from packing import COMPRESSORS, pack
from pyarrow import feather, orc
from saved_formats import parquet

from tablehaul.errors import TablehaulError

TABLE = pa.table(
    {
        "id": [1, 2, 3],
        "code": ["007", "", None],
        "ratio": [0.1, None, -2.5],
        "amount": [Decimal("1.50"), None, Decimal("-12345678901234567890.01")],
        "day": [date(2024, 1, 2), date(1500, 3, 1), None],
        "at": [datetime(2024, 1, 2, 3, 4, 5, 6), None, datetime(1960, 1, 1)],
        "is_set": [True, None, False],
        "raw": [b"\0\xff", b"", None],
        "items": [[1, 2], [], None],
    }
)
FLAT = TABLE.select(["id", "code", "ratio", "is_set"])


def stream(table, file):
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table, max_chunksize=2)


def feather_v1(table, file):
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        feather.write_feather(table, file, version=1)


WRITERS = {
    "feather": lambda table, file: feather.write_feather(table, file, "lz4", chunksize=2),
    "arrow": lambda table, file: feather.write_feather(table, file, "uncompressed"),
    "arrows": stream,
    "orc": orc.write_table,
    "zlib.orc": lambda table, file: orc.write_table(table, file, compression="zlib"),
}


def saved(write, table):
    write(table, file := io.BytesIO())
    return file.getvalue()


def assert_like_parquet(load, db, content, table):
    found = load(content, "t.csv").report, db("table t")
    expected = load(parquet(table), table="u").report, db("table u")
    assert (found[0].columns, found[1]) == (expected[0].columns, expected[1])


@pytest.mark.parametrize("rows", [3, 0])
@pytest.mark.parametrize("kind", WRITERS)
def test_values_and_types_are_as_from_parquet(load, db, kind, rows):
    assert_like_parquet(load, db, saved(WRITERS[kind], TABLE[:rows]), TABLE[:rows])


def test_the_first_feather_is_read_and_cannot_crash_the_process(load, db):
    content = saved(feather_v1, FLAT)
    assert_like_parquet(load, db, content, FLAT)
    for damaged in (content[:-9], content[:-120] + b"\x7f" * 112 + content[-8:]):
        with pytest.raises(TablehaulError, match="corrupt or incomplete Feather"):
            load(damaged)


def test_views_categories_and_runs_are_plain_values(load, db):
    frame = pl.DataFrame(
        {"word": ["a" * 20, None], "kind": pl.Series(["x", "y"], dtype=pl.Categorical)}
    )
    load(frame.write_ipc(None).getvalue())
    assert db("table t") == [("a" * 20, "x"), (None, "y")]
    runs = pa.table({"n": pa.RunEndEncodedArray.from_arrays([2, 3], [7, None])})
    load(saved(stream, runs), table="u")
    assert db("table u") == [(7,), (7,), (None,)]


def test_a_far_timestamp_in_orc_is_named(look):
    with pytest.raises(TablehaulError, match="outside the years"):
        look(saved(orc.write_table, pa.table({"at": [datetime(9999, 12, 31)]})))


def test_only_a_named_index_of_pandas_is_a_column(look):
    frame = pd.DataFrame({"a": [1, 2, 3]}, index=[5, 9, 2])
    for index, names in ((None, ["a"]), ("key", ["a", "key"])):
        frame.rename_axis(index).to_feather(file := io.BytesIO())
        assert [column.name for column in look(file.getvalue()).report.columns] == names


def test_they_are_found_within_archives(read):
    members = {
        f"{kind[:6].strip('.')}_{n}.{kind}": saved(WRITERS[kind], FLAT)
        for n, kind in enumerate(WRITERS)
    }
    members["packed.bin.gz"] = COMPRESSORS["gz"](saved(stream, FLAT))
    assert [table.rows for table in read(pack("zip", members), "all.zip").tables] == [3] * 6


@pytest.mark.parametrize("start", ["ORCID", "ORC", "ARROW1", "FEA1"])
def test_text_that_begins_alike_is_text(look, start):
    assert look(f"{start},n\na,1\nb,2\n").report.rows == 2


@pytest.mark.parametrize("kind", WRITERS)
def test_a_cut_file_is_refused_and_a_damaged_one_loses_no_rows(look, kind):
    content, chance = saved(WRITERS[kind], FLAT), random.Random(1)
    for size in [*range(32, len(content), 56), len(content) - 8, len(content) - 1]:
        with pytest.raises(TablehaulError, match="corrupt or incomplete"):
            look(content[:size])
    for place in chance.sample(range(12, len(content)), 15):
        with suppress(TablehaulError):
            assert look(content[:place] + b"\xf7" + content[place + 1 :]).report.rows == 3
