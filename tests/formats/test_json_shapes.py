"""Tables that JSON holds as named rows, as columns, or keyed by id."""

import io
import json

import pandas as pd
import pytest
from depth import examples
from hypothesis import given
from hypothesis import strategies as st
from packing import pack

from tablehaul.documents.json_nodes import Node
from tablehaul.documents.json_reader import DECODER, ValueReader
from tablehaul.errors import TablehaulError

ROWS = [["nut, bolt", 2], ["pin", None], ["cog],", 6]]
FIELDS = [{"id": "part", "type": "text"}, {"id": "qty", "type": "int"}]
COLUMNS = {"part": [part for part, _ in ROWS], "qty": [qty for _, qty in ROWS]}
FRAME = pd.DataFrame(COLUMNS).astype({"qty": "Int64"})
KEYED = {f"k{n}": {"part": part, "qty": qty} for n, (part, qty) in enumerate(ROWS)}
SHAPES = {
    "fields and records": {"fields": FIELDS, "records": ROWS},
    "names last": {"result": {"rows": ROWS, "column_names": ["part", "qty"]}},
    "names elsewhere": {
        "meta": {"view": {"columns": [{"id": 7, "name": n} for n in COLUMNS], "grants": [{}] * 9}},
        "data": ROWS,
    },
    "header in the rows": {"range": "A1:B4", "values": [list(COLUMNS), *ROWS]},
    "arrays": COLUMNS,
    "arrays in an answer": {"units": {"qty": "each"}, "hourly": COLUMNS},
    **{
        f"pandas {orient}": json.loads(FRAME.to_json(orient=orient))
        for orient in ("columns", "split", "records")
    },
}


def names(loaded):
    return [column.name for column in loaded.report.columns]


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_gives_the_table_that_it_holds(load, db, shape, indent):
    loaded = load(json.dumps(SHAPES[shape], indent=indent), "t.json")
    assert (names(loaded), db("table t")) == (["part", "qty"], list(map(tuple, ROWS)))
    has_more = shape in ("names elsewhere", "header in the rows", "arrays in an answer")
    assert len(loaded.warnings) == has_more


@pytest.mark.parametrize("orient", ["columns", "split", "index"])
@pytest.mark.parametrize("labels", [["a", "b", "c"], [7, 5, 9]], ids=str)
def test_the_labels_of_rows_are_a_column(load, db, orient, labels):
    loaded = load(FRAME.set_axis(labels).to_json(orient=orient), "t.json")
    assert names(loaded) == ["key" if orient == "index" else "index", "part", "qty"]
    assert db("table t") == [(label, *row) for label, row in zip(labels, ROWS, strict=True)]


def test_no_keyed_record_is_lost(load, db):
    text = json.dumps({f"k{n}": {"key": n, "parts": [{"n": n}]} for n in range(3000)})
    text = text[:-1] + ', "k0": {"key": -1}, "gone": null, "odd": 5}'
    loaded = load(text, "t.json", max_rejects=1)
    assert (names(loaded), loaded.report.rows) == (["record_key", "key", "parts"], 3002)
    assert db("select raw, reason from _tablehaul.rejects") == [
        ('"odd": 5', "a value that is no object")
    ]


def test_a_row_of_another_width_is_rejected_and_repeated_names_stay(load, db):
    text = json.dumps({"columns": ["a", "a", "A"], "data": [[1, 2, 3], [4, 5], [6, 7, 8]]})
    load(text, "t.json", max_rejects=1)
    assert db("table t") == [(1, 2, 3), (6, 7, 8)]
    assert db("select line, raw, reason from _tablehaul.rejects") == [
        (2, "[4, 5]", "2 fields instead of 3")
    ]


def test_several_tables_need_records(load, look, db):
    text = json.dumps({"hourly": COLUMNS, "by_id": KEYED})
    with pytest.raises(TablehaulError, match=r'(?s)"hourly", "by_id".*--records'):
        load(text, "t.json")
    assert names(look(text, "t.json", records="by_id")) == ["key", "part", "qty"]
    sets = [{"headers": ["a", "b"], "rows": [[1, 2]]}, {"headers": ["b", "a"], "rows": [[4, 3]]}]
    load(json.dumps({"sets": sets}), "t.json", records="sets.rows")
    assert db("select a, b from t") == [(1, 2), (3, 4)]


LINKS = {name: {"href": f"https://example.org/{name}"} for name in ("self", "next", "last")}


@pytest.mark.parametrize(
    "answer",
    [
        {"fields": FIELDS, "records": []},
        {"data": [], "links": LINKS},
        {"error": {"codes": [1, 2], "messages": ["a", "b"]}},
        {"id": 1, "tags": ["a", "b"], "sizes": [1, 2]},
        {"a": [1, 2], "b": [1, 2, 3]},
        {"server": {"host": "a"}, "client": {"name": "b"}},
        {"train": {"rows": [{"n": 1}]}, "test": {"rows": [{"n": 2}]}},
    ],
    ids=str,
)
def test_what_only_resembles_a_table_is_refused(look, answer):
    with pytest.raises(TablehaulError, match=r"without a list|several lists"):
        look(json.dumps(answer), "t.json")


def test_a_list_of_objects_comes_before_other_shapes(look):
    assert look(json.dumps({"links": LINKS, "data": [{"n": 1}]}), "t.json").report.rows == 1


def test_columns_whose_keys_part_further_down_are_refused(look):
    columns = {name: {str(n): n for n in range(2500)} for name in "ab"}
    columns["b"]["x"] = columns["b"].pop("2400")
    with pytest.raises(TablehaulError, match="columns have different keys"):
        look(json.dumps(columns), "t.json")


@pytest.mark.parametrize("shape", ["fields and records", "arrays", "pandas columns"])
def test_a_cut_file_is_refused(look, shape):
    text = json.dumps(SHAPES[shape])
    for end in range(12, len(text), 7):
        with pytest.raises(TablehaulError, match="not valid JSON"):
            look(text[:end], "t.json")


def test_in_an_archive_a_shape_that_settings_have_is_data_only_where_nothing_else_is(read):
    def sources(members, **options):
        return [table.source for table in read(pack("zip", members), "t.zip", **options).tables]

    keyed = {"about.json": json.dumps(KEYED).encode()}
    named = {"rows.json": json.dumps(SHAPES["fields and records"]).encode()}
    assert sources(keyed) == sources(keyed | named, select="about.json") == ["about.json"]
    assert sources(keyed | named) == ["rows.json"]
    with pytest.raises(TablehaulError, match="--select"):
        sources({f"{n}.json": keyed["about.json"] for n in range(12)})


TEXTS = st.text('a,]}[{":\\\né', max_size=4)
VALUES = st.recursive(
    st.none() | st.integers() | TEXTS,
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(TEXTS, inner, max_size=6),
    max_leaves=30,
)


@examples(300)
@given(st.lists(VALUES), st.sampled_from([None, 1]), st.integers(1, 60), st.booleans())
def test_values_read_in_runs_are_those_of_the_whole(values, indent, block, is_keyed):
    whole = {f"{n}],": value for n, value in enumerate(values)} if is_keyed else values
    text = json.dumps(whole, indent=indent)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tablehaul.documents.json_reader._BLOCK", block)
        reader = ValueReader(io.StringIO(f"{text}, [1, 2], 3,"), "t")
        node = Node(reader)
        assert (node.count, node.size, reader.line) == (len(whole), len(text), text.count("\n") + 1)
        pairs = [(key, record.value) for run in node.runs(3) for key, record in run.pairs()]
        assert (dict(pairs) if is_keyed else [one for _, one in pairs]) == DECODER.decode(text)
