"""datasets.yaml as people write it."""

import re

import pytest

from tablehaul.datasets.entries import EXAMPLE, find_file, read_datasets
from tablehaul.errors import UsageError
from tablehaul.options import SyncOptions


@pytest.fixture
def read(write, tmp_path):
    def read(text, **options):
        path = write(text, "lists/datasets.yaml")
        return read_datasets(path, SyncOptions(**options), tmp_path / "outputs")

    return read


def test_values_keep_their_text(read):
    (dataset,) = read(
        "\ufeff- source: a.csv\r\n  table: 007\r\n  names: [no, on, 1.50]\r\n  null: NULL\r\n"
        "  select: '*.csv'\r\n  date-order: dmy\r\n  header: no\r\n  max_rejects: 5\r\n  mode:\r\n"
    )
    options = dataset.options
    assert (dataset.name, options.select, options.mode) == ("007", ["*.csv"], None)
    assert options.limits.max_rejects == "5"
    assert options.reading.model_dump(exclude_defaults=True) == {
        "names": ["no", "on", "1.50"],
        "null": ["NULL"],
        "date_order": "dmy",
        "header": False,
    }


@pytest.mark.parametrize(
    ("pinned", "layout"),
    [
        ("skip_lines: 2, header_rows: 1", "report"),
        ("skip_lines: 0, header_rows: 2", "report"),
        ("skip_lines: 0, header_rows: 1, type: [n=bigint, group_label=text]", "report"),
        ("skip_lines: 0, header_rows: 1, type: [n=bigint]", None),
        ("skip_lines: 2, header_rows: 1, layout: plain", "plain"),
    ],
)
def test_an_entry_that_a_release_saved_for_a_report_still_reads_one(read, pinned, layout):
    (dataset,) = read(f"- {{source: a.csv, header: true, {pinned}}}\n")
    assert dataset.options.reading.layout == layout


def test_bare_addresses_groups_anchors_and_paths(read, tmp_path):
    first, second, third = read(
        "- http://127.0.0.1/titanic/train.csv.gz?token=1\n"
        "- &shop {source: in/a.csv, schema: shop, parquet: out, reading: {floats: true}}\n"
        "- {source: /b.csv, name: second, <<: *shop}\n"
    )
    assert [first.name, second.name, third.name] == ["titanic_train", "a", "second"]
    assert first.options.source.endswith("?token=1")
    assert second.options.source == str(tmp_path / "lists/in/a.csv")
    assert second.options.parquet == str(tmp_path / "outputs/out")
    assert third.options == second.options.model_copy(update={"source": "/b.csv"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- source: a\n  tabel: b", 'line 2: there is no option "tabel". Did you mean table?'),
        ("- source: a\n  mode: replase", "line 2: mode: Input should be 'replace'"),
        ("- source: a\n  limits:\n    workers: many", "line 3: workers: Input should be a valid"),
        ("- source: a\n  source: b", "line 2: source is given twice"),
        ("- table: a", "line 1: this dataset has no source"),
        ("- source: [a, b]", "line 1: source: must be one value"),
        ("- source: a\n  type: {a: [text]}", "line 2: type: must be a list"),
        ("- a/x.csv\n- b/x.csv", 'line 2: an earlier dataset is called "x" too'),
        ("- source: htps://h/a?s3cret", "line 1: htps://h/a?...: htps:// addresses are not"),
        ("- source: http://h/?s3cret\n table: b", "line 2: while parsing"),
        ("- http://h/?s3cret: x", "line 1: there is no option"),
        ("- source: a\n  select: *.csv", "put quotes around a value that starts with *"),
        ("source: a", "is not a list of datasets"),
        ("# - source: a", "is not a list of datasets"),
        (b"- source: \xe9t\xe9.csv", "is not UTF-8"),
    ],
)
def test_a_typo_is_named(read, text, message):
    with pytest.raises(UsageError, match=re.escape(message)) as caught:
        read(text)
    assert "s3cret" not in str(caught.value)


def test_only_picks_entries_but_every_typo_counts(read):
    assert [dataset.name for dataset in read("[a, b, c]", only=["c", "a"])] == ["a", "c"]
    with pytest.raises(UsageError, match=r'no dataset "d".\nIt has "a", "b"'):
        read("[a, b]", only=["d"])
    with pytest.raises(UsageError, match=r"line 2.*\n.*line 3"):
        read("- a\n- sorce: b\n- sauce: c", only=["a"])


def test_the_examples_commented_entries_are_valid(read):
    text = re.sub(r"(?m)^# (?=- |  )", "", EXAMPLE.read_text())
    assert [dataset.name for dataset in read(text)] == ["sample", "spambase", "diabetes", "sales"]


def test_which_file_is_read(home, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert find_file(None) == EXAMPLE
    for name in ("home/datasets.yaml", "datasets.yaml"):
        assert write("", name) == find_file(None)
    assert find_file("other.yaml") == tmp_path / "other.yaml"
