"""Train, test and validation parts."""

import csv
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from depth import examples
from hypothesis import given
from hypothesis import strategies as st
from packing import pack

from tablehaul.errors import TablehaulError, UsageError
from tablehaul.options import IngestOptions, SplitOptions, Splitting
from tablehaul.write.outputs import write_split_output
from tablehaul.write.rows.base import Field
from tablehaul.write.split import sorter
from tablehaul.write.split.assignment import Assignment
from tablehaul.write.split.splitter import split_table

SORTED = "id,price,label\n" + "".join(
    f"{n},{n}.50,{'spam' if n < 40 else 'ham'}\n" for n in range(100)
)


def read(report):
    parts = {}
    for part in report.parts:
        with open(part.path, newline="") as file:  # noqa: PTH123
            parts[part.name] = list(map(tuple, csv.reader(file)))[1:]
        assert len(parts[part.name]) == part.rows
    return parts


@pytest.fixture
def split(db, tmp_path):
    def split(**values):
        options = SplitOptions.grouped({"table": "t", "to": tmp_path / "parts", **values})
        return split_table(SplitOptions.parse(options))

    return split


@examples(12)
@given(
    rows=st.lists(st.tuples(st.integers(0, 30), st.sampled_from("aab")), min_size=5, max_size=80),
    percent=st.integers(1, 50),
    seed=st.integers(0, 9),
    stratify=st.sampled_from([None, "c"]),
)
def test_parts_are_exact_disjoint_complete_and_free_of_order(
    db, split, rows, percent, seed, stratify
):
    def split_of(ordered):
        db(f"drop table if exists t; create table t (n, c) as values {str(ordered)[1:-1]}")
        parts = read(
            split(test_size=percent / 100, validation_size=1, seed=seed, stratify=stratify)
        )
        return {name: Counter(part) for name, part in parts.items()}

    parts = split_of(rows)
    assert sum(parts.values(), Counter()) == Counter((str(n), c) for n, c in rows)
    tested = -(-len(rows) * percent // 100)
    assert (parts["test"].total(), parts["validation"].total()) == (tested, 1)
    assert split_of(sorted(rows)) == parts
    if stratify:
        share = sum(c == "a" for _, c in rows) / len(rows)
        assert abs(sum(c == "a" for _, c in parts["test"].elements()) - share * tested) < 1


def test_it_is_random_by_the_seed_and_spreads_equal_rows(db, split):
    db("create table t as select n from generate_series(1, 1000) n")
    first, second = (set(read(split(seed=seed))["test"]) for seed in (1, 2))
    assert 20 < len(first & second) < 60
    assert 430 < sum(int(n) for (n,) in first) / 200 < 570
    db("update t set n = n % 2")
    assert Counter(read(split())["test"]) == {("0",): 100, ("1",): 100}


def test_a_group_stays_on_one_side(db, split):
    db("create table t as select n, n % 50 who, n % 50 < 10 sick from generate_series(1, 1000) n")
    report = split(group="who", stratify="sick", validation_size=0.1)
    assert [len({row[1] for row in part}) for part in read(report).values()] == [35, 10, 5]
    assert [part.classes["true"] for part in report.parts] == [140, 40, 20]
    with pytest.raises(TablehaulError, match="too few groups"):
        split(group="sick", test_size=0.01)


def test_head_needs_an_order_and_warns_of_a_sorted_class(command, load, tmp_path):
    load(SORTED)
    arguments = ["split", "t", "--to", tmp_path, "--head", 80]
    assert "--head needs --order-by" in command(*arguments, status=2).stderr
    assert command(*arguments, "--order-by", "id").stdout.splitlines()[:-1] == [
        f"{tmp_path}/train.csv: 80 rows; label ham: 50.0%, spam: 50.0%",
        f"{tmp_path}/test.csv: 20 rows; label ham: 100.0%",
        'Warning: test has no row with label "spam". If the rows are sorted by it, split at random,'
        " with --stratify label.",
    ]
    assert (tmp_path / "test.csv").read_text().startswith("id,price,label\n80,80.50,ham\n81,")


def test_under_ingest_it_keeps_the_files_order_and_equals_the_tables(
    ingest, write, split, tmp_path
):
    lines = SORTED.splitlines()
    path = write("\n".join([lines[0], *reversed(lines[1:])]))
    options = {"split_to": tmp_path / "own", "limits": {"chunk_size": 99}}
    head = read(ingest(path, head=3, **options).tables[0].split)
    assert [row[0] for row in head["train"]] == ["99", "98", "97"]
    parts = read(ingest(path, **options).tables[0].split)
    assert parts["test"] == sorted(read(split())["test"], key=lambda row: -int(row[0]))

    written = (tmp_path / "own/train.csv").stat().st_mtime_ns
    ingest(path, **options)
    assert (tmp_path / "own/train.csv").stat().st_mtime_ns == written
    (tmp_path / "own/test.csv").unlink()
    assert read(ingest(path, **options).tables[0].split) == parts


TYPED = "id,price,share,ok,at,clock\n" + "".join(
    f"{n},{n}.5{'0' * (n % 2)},0.{n:018},{n % 3 == 0},2024-01-13T09:30:00.5+01:00,{n + 5:02}:00\n"
    for n in range(20)
)


def test_a_seed_keeps_its_parts_and_types_from_the_source_and_from_the_table(load, split, tmp_path):
    options = {"seed": 7, "format": "parquet"}
    outputs = IngestOptions.parse(IngestOptions.grouped({"split_to": tmp_path / "own", **options}))
    loaded = write_split_output(load(TYPED, type=["clock=time"]), outputs, is_alone=True)
    own, tables = (
        pq.read_table(report.parts[1].path).sort_by("id")
        for report in (loaded.report.split, split(**options))
    )
    assert own == tables
    doubles = pq.read_table(split(floats=True, **options).parts[1].path).sort_by("id")
    assert doubles[1].to_pylist() == [value and float(value) for value in own[1].to_pylist()]
    assert list(map(str, doubles.schema.types[1:3])) == ["double", "double"]
    with pytest.raises(UsageError, match="--floats is for --format parquet"):
        split(floats=True)
    assert own["id"].to_pylist() == [0, 5, 10, 16]  # As 0.2.0 chose them.
    assert list(map(str, own.schema.types)) == [
        *("int64", "decimal128(18, 2)", "decimal128(38, 18)"),
        *("bool", "timestamp[us, tz=UTC]", "string"),
    ]


def test_each_table_of_an_archive_has_a_folder(ingest, write, tmp_path):
    ingest(
        write(pack("zip", dict.fromkeys(["a.csv", "b.csv"], SORTED.encode())), "t.zip"),
        split_to=tmp_path,
        format="parquet",
    )
    test = pq.read_table(tmp_path / "b/test.parquet")
    assert (test.num_rows, str(test["price"].type)) == (20, "decimal128(18, 2)")


def test_no_output_overwrites_the_source(ingest, write, tmp_path):
    path = write(SORTED, "train.csv")
    for options in ({"split_to": tmp_path}, {"csv": path}):
        with pytest.raises(UsageError, match="is the source itself"):
            ingest(path, **options)
    assert path.read_text() == SORTED


def test_a_part_that_would_be_empty_or_is_stale_is_named(load, split):
    load(SORTED)
    for options in ({"test_size": 100}, {"head": 100, "order_by": ["id"]}):
        with pytest.raises(TablehaulError, match="would be empty"):
            split(**options)
    split(validation_size=5)
    assert "validation.csv is not of this split" in split().warnings[0]


@pytest.mark.parametrize("run_rows", [8, 1000])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({}, "22000210100010002200012000212000110010020001100002"),
        ({"stratify": "c", "seed": 7}, "01000000002120102200000102112000000002012102200110"),
        ({"group": "g"}, "01020000020110200000201010200000201102000002010102"),
        ({"group": "g", "stratify": "c"}, "01200100200000020010021012001002000000200100210120"),
    ],
)
def test_each_row_keeps_its_part_from_release_to_release(
    tmp_path, monkeypatch, run_rows, values, expected
):
    monkeypatch.setattr(sorter, "_RUN_ROWS", run_rows)
    monkeypatch.setattr(sorter, "_SAMPLE_STEP", 2)
    rows = pa.table({"g": [str(n * n % 23) for n in range(50)], "c": list("aabcb" * 10)})
    fields = [Field(name, "text") for name in rows.column_names]
    assignment = Assignment(fields, Splitting(validation_size=0.2, **values), tmp_path)
    for batch in rows.to_batches(3):
        assignment.add(batch)
    assert "".join(map(str, assignment.parts())) == expected
