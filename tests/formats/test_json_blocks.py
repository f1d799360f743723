"""A block of JSON that is read at once gives just what its records give one by one."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tablehaul.documents import json_members, json_reader
from tablehaul.documents.json_members import line_members
from tablehaul.documents.json_reader import DECODER, RepeatedKeys
from tablehaul.formats.json import columns, object_table, records
from tablehaul.formats.json.blocks import fields_of
from tablehaul.formats.json.columns import cell_of
from tablehaul.formats.spool import writer

KEYS = st.sampled_from(["a", "é", 'a "key" of more than eight bytes'])
TEXTS = st.text(st.characters(codec="utf-8", min_codepoint=32) | st.sampled_from('"\\/\n\t\b'))
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=5,
)
LINES = st.builds(
    json.dumps,
    st.dictionaries(KEYS, VALUES),
    ensure_ascii=st.booleans(),
    separators=st.sampled_from([(",", ":"), (" ,\t", " : ")]),
)
PIECES = [
    *'{}[]",:\\ -+.eE01\t\x0b',
    "\\u0000",
    "\\ud83d",
    "\\ude00",
    "\\/",
    "NaN",
    '"a":1',
    "null",
]


def cells_by_python(line):
    record = DECODER.decode(line)
    assert isinstance(record, dict)
    assert not isinstance(record, RepeatedKeys)
    return {key: cell_of(value) for key, value in record.items()}


def cells_at_once(lines):
    if (fields := fields_of(line_members("".join(f"{line}\n" for line in lines)))) is None:
        return None
    found = [{} for _ in lines]
    for key, (rows, types, texts) in fields.items():
        for row, cell_type, text in zip(rows, types, texts.to_pylist(), strict=True):
            found[row][key] = (cell_type, text)
    return found


@settings(max_examples=300)
@given(st.lists(LINES, min_size=1, max_size=4))
def test_records_are_read_as_python_reads_them(lines):
    assert cells_at_once(lines) == list(map(cells_by_python, lines))


@settings(max_examples=1000)
@given(LINES, st.integers(0, 80), st.integers(0, 2), st.sampled_from(["", *PIECES]))
def test_a_damaged_line_is_refused_or_read_as_python_reads_it(line, place, cut, piece):
    place %= len(line) + 1
    line = line[:place] + piece + line[place + cut :]
    if found := cells_at_once([line]):
        assert found == [cells_by_python(line)]


@pytest.mark.parametrize(
    "value",
    [
        *("01", "1.", "-", "1e", "+1", "truer", "-NaN", "[1,]", "[1}", "1}{", "[" * 64 + "]" * 64),
        *('"\\u0000"', '"\\ud83d"', '["\\u0001"]', '1,"a":2', '[{"b":1,"\\u0062":2}]', "\n1"),
    ],
)
def test_what_is_left_to_python(value):
    assert cells_at_once([f'{{"a":{value}}}']) is None


def test_a_file_gives_the_same_table_and_identity_whichever_way_its_blocks_go(
    load, db, monkeypatch
):
    lines = [json.dumps({"id": n, "note": f'say "é{n}"\n', "price": n / 4}) for n in range(300)]
    lines[50], lines[120], lines[121] = '{"id": 50, "late": true}', "", '{"id": 121'
    lines[200] = '{"ID": 200, "note": "a\\u0000b", "price": null}'
    text = "Exported today\r\n" + "\r\n".join(lines)
    monkeypatch.setattr(records, "_BLOCK_CHARACTERS", 500)
    taken = []

    def noting(block):
        taken.append(members := line_members(block))
        return members

    monkeypatch.setattr(records, "line_members", noting)
    quick = load(text, "quick.jsonl", table="quick")
    assert 0 < taken.count(None) <= 6 < len(taken) / 2
    monkeypatch.setattr(records, "line_members", lambda _: None)
    slow = load(text, "slow.jsonl", table="slow")
    assert db("table quick order by id") == db("table slow order by id")
    assert quick.plan.source_tables[0].sha256 == slow.plan.source_tables[0].sha256
    assert (quick.report.rows, quick.report.skipped_lines) == (298, 2)
    assert db("select distinct line, raw from _tablehaul.rejects") == [(123, '{"id": 121')]
    assert db("select note, price from quick where id = 200") == [("ab", None)]


ROWS = [{"id": n, "note": f"é{n}", "tags": [n] if n == 70 else "x"} for n in range(120)]
ROWS[30], ROWS[90] = {"ID": 30, "tags": None}, ROWS[90] | {"note": "a\0b", "late": 1.5}
EVEN = [{"n": n, "note": "\ud83d" if n == 60 else f"é{n}", "tags": [n]} for n in range(120)]
FEATURES = [
    {"type": "Feature", "id": n, "geometry": None, "properties": row if n % 50 else None}
    for n, row in enumerate(ROWS)
]
DOCUMENTS = {
    "array": [*ROWS[:50], 7, *ROWS[50:]],
    "path": {"count": 121, "result": {"data": [*ROWS[:50], 7, *ROWS[50:]]}},
    "keyed": {f"k{n}": None if n == 40 else row for n, row in enumerate(ROWS)},
    "arrays": {key: [row[key] for row in EVEN] for key in EVEN[0]},
    "indexed": {key: {str(2 * row["n"]): row[key] for row in EVEN} for key in EVEN[0]},
    "named": {
        "columns": list(EVEN[0]),
        "index": [f"r{n}" for n in range(121)],
        "data": [[1], *(list(row.values()) for row in EVEN)],
    },
    "features": {"type": "FeatureCollection", "features": FEATURES},
}


@pytest.mark.parametrize("shape", DOCUMENTS)
def test_a_document_gives_the_same_spool_whichever_way_its_blocks_go(load, monkeypatch, shape):
    monkeypatch.setattr("tablehaul.documents.json_reader._BLOCK", 40)
    monkeypatch.setattr("tablehaul.formats.json.shapes._BLOCK_CHARACTERS", 500)
    monkeypatch.setattr("tablehaul.formats.json.blocks._LEAST_CHARACTERS", 200)
    monkeypatch.setattr(writer, "FRAME_BYTES", 700)
    monkeypatch.setattr(columns, "_MOST_CELLS", 20)
    text, written = json.dumps(DOCUMENTS[shape], indent=1), []

    def noting(*block):
        written.append(block)
        return columns.block_cells(*block)

    def content_key(name):
        loaded = load(text, f"{name}.json", table=name, max_rejects=5)
        return loaded.plan.source_tables[0].content_key

    monkeypatch.setattr(object_table, "block_cells", noting)
    with monkeypatch.context() as patch:
        patch.setattr(object_table, "_HEAD_BYTES", 1)
        quick = content_key("quick")
    assert written
    written.clear()
    monkeypatch.setattr(json_members.Members, "is_exact", lambda _: False)
    assert content_key("slow") == quick
    assert not written


@pytest.mark.parametrize("siblings", [0, 30])
def test_a_long_list_within_an_object_is_never_held_whole(look, monkeypatch, siblings):
    for name, value in {"_BLOCK": 64, "_MOST_TAKEN": 2000, "MAX_RECORD_BYTES": 2000}.items():
        monkeypatch.setattr(json_reader, name, value)
    sizes = []

    def noting(text, most):
        sizes.append(len(text) - 1)
        return json_members.first_members(text, most)

    monkeypatch.setattr(json_reader, "first_members", noting)
    result = dict.fromkeys(range(siblings)) | {"data": [{"n": n} for n in range(1000)]}
    assert look(json.dumps({"result": result}), "t.json").report.rows == 1000
    assert max(sizes) <= 2000
