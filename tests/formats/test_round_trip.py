"""Random typed tables arrive unchanged, from every typed format and under every decimal mark."""

import io
import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
from depth import examples
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import feather, orc
from saved_formats import parquet, xlsx
from statistical_files import statistical

# Doubles such as 52.123 look like whole numbers with a point between their thousands.
THOUSANDTHS = st.integers(-999_999, 999_999).map(lambda n: n / 1000)
INTEGERS = st.integers(-(2**63), 2**63 - 1)
LOOKALIKES = st.sampled_from(["12E3", "007", "1.10", "1.1", "2,5", "1.234", "NA", "1/2/24", "true"])
ANY_TEXT = LOOKALIKES | st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=8)
NESTED = st.lists(st.integers(-9, 9), max_size=2)
WHOLE_SECONDS = st.datetimes(datetime(1901, 1, 1)).map(lambda at: at.replace(microsecond=0))
# These formats pad text with blanks, and have no NULL for it but the empty text.
UNPADDED_TEXT = ANY_TEXT.filter(lambda text: text and not text.endswith(" "))
# SAS transport has IBM's floats, whose range is smaller.
MODEST_FLOATS = st.floats(1e-70, 1e70) | st.floats(-1e70, -1e-70)
STATISTICAL = {
    "text": ("Zoë 字", UNPADDED_TEXT),
    "bigint": (1, st.integers(-(2**53), 2**53)),
    "double precision": (1.234, THOUSANDTHS | MODEST_FLOATS),
    "date": (date(2024, 1, 2), st.dates()),
    "time": (datetime.min.time(), WHOLE_SECONDS.map(datetime.time)),
    "timestamp": (datetime(2024, 1, 2), WHOLE_SECONDS),
}

# For each format and each column's type: a first value that leaves no doubt, and the other values.
COLUMNS = {
    "parquet": {
        "text": ("1", ANY_TEXT),
        "boolean": (True, st.booleans()),
        "bigint": (1, INTEGERS),
        "double precision": (1.234, THOUSANDTHS | st.floats()),
        "numeric": (Decimal("1.234"), st.decimals(-(10**30), 10**30, places=3)),
        "date": (date(2024, 1, 2), st.dates()),
        "time": (datetime.min.time(), st.times()),
        "timestamp": (datetime.max, st.datetimes()),
        "timestamptz": (datetime(2024, 1, 2, tzinfo=UTC), st.datetimes(timezones=st.just(UTC))),
        "interval": (timedelta(1), st.timedeltas(timedelta(-9999), timedelta(9999))),
        "bytea": (b"\0", st.binary(max_size=4)),
        "jsonb": ([1], NESTED),
    },
    "jsonl": {
        "text": ("word", ANY_TEXT),
        "boolean": (True, st.booleans()),
        "bigint": (1, INTEGERS),
        "numeric": (1.234, THOUSANDTHS | st.floats(allow_nan=False, allow_infinity=False)),
        "date": (date(2024, 1, 2), st.dates()),
        "jsonb": ({"a": ""}, NESTED | ANY_TEXT),
    },
    "xlsx": {
        "text": ("word", LOOKALIKES | st.text("aé字,;'", min_size=1, max_size=8)),
        "boolean": (True, st.booleans()),
        "bigint": (1, st.integers(-(10**15), 10**15)),
        "numeric": (1.234, THOUSANDTHS | st.floats(-1e30, 1e30).map(lambda x: float(f"{x:.12g}"))),
        "date": (date(2024, 1, 2), st.dates(date(1901, 1, 1))),
        "timestamp": (datetime(2024, 1, 2, 3, 4), WHOLE_SECONDS),
        "interval": (timedelta(2), st.integers(0, 10**7).map(lambda n: timedelta(seconds=n))),
    },
    **dict.fromkeys(("dta", "sav", "sas7bdat", "xpt"), STATISTICAL),
}
COLUMNS["json"] = COLUMNS["jsonl"]
COLUMNS["feather"] = COLUMNS["parquet"]
# ORC has no times or durations, and pyarrow gives its timestamps in nanoseconds.
NANOSECOND_YEARS = datetime(1970, 1, 1), datetime(2262, 1, 1)
COLUMNS["orc"] = {
    **{kind: own for kind, own in COLUMNS["parquet"].items() if kind not in ("time", "interval")},
    "timestamp": (datetime(2024, 1, 2), st.datetimes(*NANOSECOND_YEARS)),
    "timestamptz": (
        datetime(2024, 1, 2, tzinfo=UTC),
        st.datetimes(*NANOSECOND_YEARS, timezones=st.just(UTC)),
    ),
}


@st.composite
def deliveries(draw, columns):
    """Draw the columns' types, and two tables of them whose ids differ."""
    kinds = draw(st.lists(st.sampled_from(list(columns)), min_size=1, max_size=6))
    record = st.tuples(*(st.none() | columns[kind][1] for kind in kinds))
    first = tuple(columns[kind][0] for kind in kinds)
    tables = [[first, *draw(st.lists(record, max_size=6))] for _ in range(2)]
    return kinds, [
        [(start + n, *row) for n, row in enumerate(rows)]
        for start, rows in zip((100, 200), tables, strict=True)
    ]


def saved(file_format, rows):
    names = ["id", *(f"column_{letter}" for letter in "abcdef")][: len(rows[0])]
    if file_format == "xlsx":
        return xlsx(A=[names, *rows])
    if COLUMNS[file_format] is STATISTICAL:
        return statistical(file_format, dict(zip(names, zip(*rows, strict=True), strict=True)))
    if file_format == "json":
        return json.dumps({"columns": names, "data": rows}, default=str)
    objects = [dict(zip(names, row, strict=True)) for row in rows]
    if file_format == "jsonl":
        return "".join(json.dumps(one, default=str) + "\n" for one in objects)
    table, buffer = pa.Table.from_pylist(objects), io.BytesIO()
    if file_format == "parquet":
        return parquet(table, row_group_size=3)
    if file_format == "feather":
        feather.write_feather(table, buffer, chunksize=3)
    else:
        orc.write_table(table, buffer)
    return buffer.getvalue()


def comparable(kind, value):
    if value is None:
        return None
    if kind == "double precision":
        return repr(value)  # This tells NaN and the two zeros apart.
    if kind == "numeric":
        return Decimal(str(value))
    return bytes(value) if kind == "bytea" else value


# Each statistical file starts a process, so they get only the mark that could do the most harm.
CASES = [
    (file_format, mark)
    for file_format, columns in COLUMNS.items()
    for mark in (["comma"] if columns is STATISTICAL else [None, "point", "comma"])
]


@pytest.mark.parametrize(("file_format", "decimal_mark"), CASES)
@examples(7)
@given(data=st.data(), chunk_size=st.sampled_from([None, 200]))
def test_each_value_is_unchanged_in_replace_and_append(
    load, db, file_format, decimal_mark, data, chunk_size
):
    kinds, (first, second) = data.draw(deliveries(COLUMNS[file_format]))
    kinds = ["bigint", *kinds]
    options = {"decimal_mark": decimal_mark, "chunk_size": chunk_size, "force": True}
    for mode, rows, expected in (("replace", first, first), ("append", second, first + second)):
        options["retype"] = mode == "replace"
        report = load(saved(file_format, rows), f"t.{file_format}", mode=mode, **options).report
        assert [column.type for column in report.columns] == kinds
        found = [list(map(comparable, kinds, row)) for row in db("table t order by id")]
        assert found == [list(map(comparable, kinds, row)) for row in expected]
