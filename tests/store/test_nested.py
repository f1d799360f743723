"""--flatten and --unnest: the tables that they make, and how those change together."""

import json
import random
from contextlib import nullcontext

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from engine import roll_back

from tablehaul.errors import TablehaulError
from tablehaul.report import ChecksFailed
from tablehaul.store.dropping import drop_table, find_known

KEYS = (
    "select conrelid::regclass::text, pg_get_constraintdef(oid) from pg_constraint"
    " where connamespace = 'public'::regnamespace and contype <> 'n' order by 1, 2"
)
ITEMS = "select carts_id, position, sku from carts_items order by 1, 2"
CARTS = [
    {
        "id": 7,
        "buyer": {"city": "Oslo", "geo": {"lat": 59.9}, "tags": ["new", None]},
        "buyer_city": "given",
        "items": [
            {
                "sku": "a",
                "position": "top",
                "size": {"w": 2},
                "options": [{"k": "red"}, {"k": "xl"}],
            },
            {"sku": "b", "options": []},
        ],
    },
    {"id": 8, "buyer": None, "items": []},
    {"id": 9, "buyer": {}},
    {"id": 5, "items": {"sku": "c", "options": [{"k": "s"}]}},
]


def cart(number, *skus, **fields):
    return {"id": number, **fields, "items": [{"sku": sku} for sku in skus]}


def lines(records):
    return "".join(f"{one if isinstance(one, str) else json.dumps(one)}\n" for one in records)


@pytest.fixture
def carts(load_all, write):
    def carts(records, name="carts.jsonl", **options):
        return load_all(write(lines(records), name), **{"unnest": "items", **options})

    return carts


def columns(table):
    return [column.name for column in table.columns]


def statuses(results):
    return {loaded.report.status for loaded in results.values()}


def test_objects_become_columns_and_lists_tables(carts, db, tmp_path):
    options = {"flatten": True, "unnest": ["items.options", "buyer.tags"], "null": "2"}
    done = carts(CARTS, key="id", with_parquet=True, **options)
    assert {name: columns(loaded.report) for name, loaded in done.items()} == {
        "carts": ["id", "buyer_dot_city", "buyer_geo_lat", "buyer_city"],
        "carts_buyer_tags": ["carts_id", "position", "value"],
        "carts_items": ["carts_id", "position", "sku", "source_position", "size_w"],
        "carts_items_options": ["carts_id", "items_position", "position", "k"],
    }
    assert db(ITEMS) == [(5, 1, "c"), (7, 1, "a"), (7, 2, "b")]
    assert db("table carts_buyer_tags") == [(7, 1, "new"), (7, 2, None)]
    assert db("table carts_items_options") == [(7, 1, 1, "red"), (7, 1, 2, "xl"), (5, 1, 1, "s")]
    assert [key for key in db(KEYS) if "tags" not in key[0]] == [
        ("carts", "PRIMARY KEY (id)"),
        ("carts_items", "FOREIGN KEY (carts_id) REFERENCES carts(id)"),
        ("carts_items", 'PRIMARY KEY (carts_id, "position")'),
        (
            "carts_items_options",
            'FOREIGN KEY (carts_id, items_position) REFERENCES carts_items(carts_id, "position")',
        ),
        ("carts_items_options", 'PRIMARY KEY (carts_id, items_position, "position")'),
    ]
    assert not any(loaded.warnings for loaded in done.values())

    for file in tmp_path.rglob("carts_items.parquet"):
        file.unlink()
    again = carts(CARTS, key="id", with_parquet=True, **options)
    assert statuses(again) == {"unchanged"}
    for name in ("carts_items", "carts_items_options"):
        rows = pq.read_table(again[name].report.parquet).to_pylist()
        assert [tuple(row.values()) for row in rows] == db(f"table {name}")

    with pytest.raises(TablehaulError, match="carts_items"):
        drop_table(find_known("carts"), nullcontext([]))
    db("drop table carts_items_options")
    assert statuses(carts(CARTS, key="id", **options)) == {"loaded"}
    assert db.one("select count(*) from carts_items_options") == 3


def test_inspect_suggests_both_options_and_shows_their_result(read, write):
    text = json.dumps({"total": 4, "carts": CARTS})
    (table,) = read(text, "carts.json").tables
    assert [suggestion.rpartition("pass ")[2] for suggestion in table.suggestions] == [
        *("--flatten", "--unnest buyer.tags", "--unnest items", "--unnest items.options")
    ]
    root, items = read(text, "carts.json", unnest="buyer.tags", type="id=text", key="id").tables
    assert root.preview[0][:2] == ["7", {"city": "Oslo", "geo": {"lat": 59.9}}]
    assert items.preview == [["7", 1, "new"], ["7", 2, None]]
    (table,) = read(text, "carts.json", flatten=True, type="buyer_geo=jsonb").tables
    assert table.preview[0][2] == {"lat": 59.9}
    with pytest.raises(TablehaulError, match=r'no list at "items.opts".*"items.options"'):
        read(text, "carts.json", unnest="items.opts")
    with pytest.raises(TablehaulError, match='no list at "items"'):
        read("items\n1\n", unnest="items")
    (warning,) = read(text, "carts.json", records="carts.items").warnings
    assert '"id", "buyer"' in warning
    assert "--records carts and --unnest items" in warning


def test_other_formats_and_several_files(read, write, tmp_path):
    order = '<order no="{}"><lines>{}</lines></order>'
    xml = order.format(1, '<line sku="a"><n>2</n></line>') + order.format(2, "")
    _, items = read(f"<orders>{xml}</orders>", "o.xml", unnest="lines.line").tables
    assert (items.table, items.preview) == ("public.o_lines_line", [[1, 1, "a", 2]])

    pq.write_table(pa.Table.from_pylist([cart(4, "a", at={"x": 1})]), tmp_path / "p.parquet")
    root, items = read(tmp_path / "p.parquet", unnest="items", flatten=True).tables
    assert (root.preview, items.preview) == ([[1, 4, 1]], [[1, 1, "a"]])

    write(lines([cart(1, shop="x", at=None)]), "days/1.jsonl")
    write(lines([cart(1, "a", shop="y", at={"x": 1})]), "days/2.jsonl")
    options = {"unnest": "items", "flatten": True, "table": "T"}
    root, items = read(tmp_path / "days", key="shop,id", **options).tables
    assert root.preview == [[1, "x", None], [1, "y", 1]]
    assert (columns(items)[:2], items.preview) == (["t_shop", "t_id"], [["y", 1, 1, "a"]])
    assert read(tmp_path / "days", **options).tables[1].preview == [[2, 1, "a"]]

    write('[{"items": 3}]', "days/users.json")
    found = read(tmp_path / "days", unnest="items").tables
    assert len([table for table in found if table.table.endswith("_items")]) == 2


@pytest.mark.long
@pytest.mark.parametrize("mode", ["replace", "append", "merge", "delete", "history"])
def test_random_nights_leave_what_a_model_has(carts, db, mode):
    draw, model = random.Random(mode), {}
    options = {"mode": mode, "key": "id", "max_shrink": "100%"}
    options |= {"delete": {"mode": "merge", "delete_missing": True}, "append": {"key": []}}.get(
        mode, {}
    )
    options |= {"table": "carts", "unnest": "items.options", "keep": 1, "chunk_size": "300"}
    key = "carts_id" if mode == "append" else "id"

    def current(table):
        return f"(select * from {table} where valid_to is null)" if mode == "history" else table

    def stored():
        found = {row[0]: (row[1], []) for row in db(f"select {key}, id from {current('carts')} t")}
        for link, item in db(
            f"select carts_id, to_jsonb(t) from {current('carts_items')} t order by 1, position"
        ):
            found[link][1].append((item.get("sku"), item.get("note"), []))
        for link, position, value in db(
            "select carts_id, items_position, to_jsonb(t)->>'value'"
            f" from {current('carts_items_options')} t order by 1, 2, position"
        ):
            found[link][1][position - 1][2].append(value)
        return found

    for night in range(6):
        before, records = dict(model), []
        model = model if mode in ("append", "merge") else {}
        for number in draw.sample(range(6), 4):
            items = [
                (
                    draw.choice("ab"),
                    "n" if night == 1 else None,
                    draw.sample("xyz", draw.randrange(3)),
                )
                for _ in range(0 if night in (0, 3) else draw.randrange(4))
            ]
            model[len(model) + 1 if mode == "append" else number] = number, items
            listed = [{"sku": s, "options": o} | ({"note": n} if n else {}) for s, n, o in items]
            records.append({"id": number, "items": listed})
        assert statuses(carts(records, f"{night}.jsonl", **options)) == {"loaded"}
        assert stored() == model
        assert statuses(carts(records, f"{night}.jsonl", **options)) == {"unchanged"}
    roll_back("carts_items")
    assert stored() == before
    assert statuses(carts(records, "5.jsonl", **options)) == {"unchanged"}
    assert stored() == before
    assert db.tables() == ["carts", "carts_items", "carts_items_options"]
    assert len(db(KEYS)) == (3 if mode == "history" else 5)


def test_a_merge_follows_the_record_that_counts(carts, db):
    options = {"mode": "merge", "key": "id", "latest_by": "at", "flatten": True}
    options |= {"unique": "sku"}
    oslo = {"buyer": {"city": "Oslo"}}
    first = [cart(1, "old", "x", at=1), cart(1, "a", at=2, **oslo), cart(2, "b", at=5, **oslo)]
    assert carts(first, **options)["carts_items"].report.dropped == 2
    done = carts([cart(1, "c", "a", at=2, buyer=None), cart(2, "late", at=4)], **options)
    assert done["carts"].report.merged["updated"] == 1
    assert db(ITEMS) == [(1, 1, "c"), (1, 2, "a"), (2, 1, "b")]
    assert db("select to_jsonb(c) - 'lists_digest' from carts c order by id") == [
        ({"id": 1, "at": 2, "buyer_city": None},),
        ({"id": 2, "at": 5, "buyer_city": "Oslo"},),
    ]
    done = carts([cart(2, "d", at=5, **oslo)], **options)
    assert done["carts"].report.merged["updated"] == 1

    with pytest.raises(ChecksFailed, match="--unique sku"):
        carts([cart(2, "a", at=6)], **options)
    with pytest.raises(TablehaulError, match=r"--rename buyer\.city=NAME"):
        carts([cart(2, "d", at=6, buyer_city="x", **oslo)], **options)
    del options["unique"]
    with pytest.raises(ChecksFailed, match=r"no list at .* 2 items would be deleted"):
        carts([{"id": 1, "at": 9}], **options)
    carts([{"id": 1, "at": 9}], force=True, **options)
    assert db(ITEMS) == [(2, 1, "d")]


@pytest.mark.parametrize("key", [[], "id"])
def test_records_that_are_not_loaded_leave_no_items(carts, db, key):
    records = [
        cart(1, "dropped", n=None),
        '{"id": 2, "items": [{"sku": "malformed"}',
        cart(3, "failed", n=-1),
        cart("04", "misfit", n="many"),
        {"id": "01", "n": 1, "items": [{"options": ["lost"]}, {"sku": "a", "options": ["o"]}]},
    ]
    done = carts(
        records,
        key=key,
        unnest="items.options",
        dropna_columns=["n", "sku"],
        check="n > 0",
        type="n=bigint",
        on_bad_row="reject",
        max_rejects=5,
    )
    counts = [(one.report.rows, one.report.rejected, one.report.dropped) for one in done.values()]
    assert counts == [(1, 3, 1), (1, 0, 4), (1, 0, 1)]
    link = "01" if key else 4
    assert db("table carts_items_options") == [(link, 2, 1, "o")]


def test_an_append_knows_a_copy_by_its_items_too(carts, load_all, write, db, tmp_path):
    options = {"mode": "append", "table": "carts", "unnest": "items"}
    twins = [cart(n // 2, "a") for n in range(24)]
    carts(twins, **options)
    again = load_all(write(json.dumps(twins, indent=1), "saved.json"), **options)
    assert statuses(again) == {"unchanged"}
    carts([cart(n // 2, "b") for n in range(24)], **options)
    assert db(ITEMS) == [(n + 1, 1, "ab"[n // 24]) for n in range(48)]

    options |= {"table": "t", "file_column": "file", "changed_files": "replace", "key": "id"}
    write(lines([cart(1, "a", "b"), cart(2, "c")]), "days/1.jsonl")
    write(lines([cart(3, "d")]), "days/2.jsonl")
    load_all(tmp_path / "days", **options)
    write(lines([cart(1, "e")]), "days/1.jsonl")
    load_all(tmp_path / "days", **options)
    assert db("select t_id, sku from t_items order by 1") == [(1, "e"), (3, "d")]


@pytest.mark.parametrize("mode", ["append", "merge", "history"])
def test_a_corrected_period_takes_its_items_along(load_all, write, db, tmp_path, mode):
    options = {"since": "2024-01", "until": "2024-02", "table": "carts", "unnest": "items"}
    options |= {"mode": mode, "key": [] if mode == "append" else "id", "with_parquet": True}
    write(lines([cart(1, "a", "b")]), "2024-01.jsonl")
    write(lines([cart(1, "a", "b"), cart(2, "c")]), "2024-02.jsonl")
    source = tmp_path / "{date:%Y-%m}.jsonl"
    assert load_all(source, **options)["carts_items"].report.rows == 5
    assert statuses(load_all(source, **options)) == {"unchanged"}
    write(lines([cart(1, "z")]), "2024-01.jsonl")
    done = load_all(source, **options)
    found = pq.read_table(done["carts_items"].report.parquet)["sku"].to_pylist()
    assert "".join(sorted(found)) == ("abc" if mode == "merge" else "abcz")
    if mode == "history":
        assert db("select sku from carts_items where valid_to is not null") == [("z",)]


def test_what_would_part_records_from_their_items_is_refused(carts, db):
    with pytest.raises(TablehaulError, match=r'no list at "itms".*lists at "items"'):
        carts([cart(1, "a")], unnest="itms")
    carts([cart(1, "a", tags=["t"])])
    merge = {"mode": "merge", "key": "id"}
    for options, message in [
        ({"unnest": [], **merge}, "would be left behind"),
        ({"fill_down": "id"}, "cannot be used on carts"),
        (merge, 'linked by generated ids, and these would be by "id"'),
        ({"unnest": "items,tags", "mode": "append"}, 'lists are not in "carts_tags"'),
        ({"transform": "json:loads"}, "--transform cannot be used"),
        ({"tables": {"carts_items": {"key": "sku"}}}, "no --key of its own"),
        ({"key": "sku"}, 'no column "sku"'),
    ]:
        with pytest.raises(TablehaulError, match=message):
            carts([cart(2, "b", tags=["u"])], **options)
    assert db(ITEMS) == [(1, 1, "a")]

    carts([cart(2, "b", tags=[])], key="id", columns="carts.id,sku")
    carts([cart(3, "c")], tables={"carts": merge})
    assert db(ITEMS) == [(2, 1, "b"), (3, 1, "c")]
    assert ("carts_items", "FOREIGN KEY (carts_id) REFERENCES carts(id)") in db(KEYS)


def test_a_night_without_items_keeps_their_columns_and_options(carts, db):
    options = {"type": "sku=text", "check": "sku > ''", "index": "sku"}
    options |= {"tables": {"carts_items": {"not_null": "sku", "check": "sku < 'z'"}}}
    carts([cart(1, "a")], **options)
    for night in (cart(2), {"id": 3}):
        assert not carts([night], **options)["carts_items"].warnings
        assert not db(ITEMS)
    carts([cart(4, *"a" * 20)], **options)
    with pytest.raises(ChecksFailed, match="20 rows would become 0"):
        carts([cart(5)], **options)


def test_a_link_follows_its_key_to_another_type_and_back_in_a_rollback(load_all, write, db):
    write(lines([{"cart_no": 7, "items": ["a"]}]), "shop/carts.jsonl")
    folder = write("cart_no,n\n" + "A,1\n" * 2000, "shop/notes.csv").parent
    load_all(folder, unnest="items", key="carts.cart_no")
    assert db("table carts_items") == [("7", 1, "a")]
    load_all(folder, unnest="items", keep=1, force=True, retype=True)
    assert db("table carts_items") == [(1, 1, "a")]
    roll_back("carts")
    assert db("select value from carts_items join carts on carts_id = cart_no") == [("a",)]


def test_a_saved_entry_loads_the_same_tables(command, write, db, tmp_path):
    source, saved = write(lines(CARTS), "carts.jsonl"), tmp_path / "datasets.yaml"
    options = ["--unnest", "items", "--key", "id", "--mode", "merge", "--rename", "sku=code"]
    assert command("inspect", source, *options, "--save", saved).returncode == 0
    assert command("sync", saved).returncode == 0
    assert db("select code from carts_items order by 1") == [("a",), ("b",), ("c",)]
