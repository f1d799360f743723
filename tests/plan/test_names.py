import pytest
from hypothesis import given
from hypothesis import strategies as st

from tablehaul.plan.column_names import SYSTEM_COLUMNS, column_names
from tablehaul.plan.table_names import table_names


@pytest.mark.parametrize(
    ("originals", "expected"),
    [
        (
            ["Order ID", "PassengerId", "PULocationID"],
            ["order_id", "passenger_id", "pu_location_id"],
        ),
        (["pH", "IDs", "Weight (kg)", "Owner's"], ["ph", "ids", "weight_kg", "owners"]),
        (["Größe", "Цена", "日付", "किंमत"], ["größe", "цена", "日付", "किंमत"]),
        (["f_;", "f_(", "f_$"], ["f_semicolon", "f_paren", "f_dollar"]),
        (["Tax", "Tax (%)"], ["tax", "tax_percent"]),
        (["a", "A", "a_2", ""], ["a", "a_3", "a_2", "column_4"]),
        (["xmin", "CTID"], ["xmin_", "ctid_"]),
        (["é" * 40 + "1", "é" * 40 + "2"], ["é" * 15 + "_" + "é" * 15 + n for n in "12"]),
    ],
)
def test_column_names(originals, expected):
    assert column_names(originals) == expected


@given(st.lists(st.text(max_size=80), min_size=1))
def test_any_names_become_valid_and_unique(originals):
    names = column_names(originals)
    assert len(set(names) - SYSTEM_COLUMNS) == len(originals)
    assert all(0 < len(name.encode()) <= 63 for name in names)


@pytest.mark.parametrize(
    ("members", "download", "expected"),
    [
        (["train.csv", "Cabins.csv"], "titanic.zip", ["titanic_train", "cabins"]),
        (["train.csv"], "train.csv", ["folder_train"]),
        (["adult.data", "adult.test"], "x.zip", ["adult", "adult_test"]),
        (["uk/sales.csv", "us/sales.csv"], "x.zip", ["uk_sales", "us_sales"]),
        (["a.csv", "A.CSV"], "x.zip", ["a", "a_2"]),
        (["2024.csv"], "prices.tar.gz", ["prices_2024"]),
    ],
)
def test_table_names(members, download, expected):
    assert table_names(members, download, "folder") == expected


LONG = "Cost per engineer in constant dollars of the year 2000 by sector"


def columns_of(db):
    query = "select attname from pg_attribute where attrelid = 't'::regclass and attnum > 0"
    return [name for (name,) in db(f"{query} order by attnum")]


def costs(*cells):
    return f"k,{LONG} 2019,{LONG} 2020\na,1,2\nb,3,4\nc,{','.join(cells)}\n"


def test_a_long_name_makes_room_for_its_flags_and_then_stays(load, db):
    _, *plain = (column.name for column in load(costs("5", "6"), table="plain").report.columns)
    options = {"mode": "merge", "key": "k", "type": f"{plain[1]}=numeric", "index": plain[1]}
    _, *names = (column.name for column in load(costs("5", "(D)"), **options).report.columns)
    assert names == [plain[0], names[1], f"{names[1]}_flag"]
    assert names[1].endswith("sector_2020")
    load(costs("(X)", "7"), **options | {"type": f"{names[1]}=numeric"})
    *columns, late = columns_of(db)
    assert (columns[1:], late.endswith("sector_2019_flag")) == (names, True)
    assert db("table t order by k desc")[0] == ("c", None, 7, None, "(X)")
    report = load(costs("5", "6"), mode="replace").report
    assert {column.name for column in report.columns} == {*columns, late}


def test_long_names_and_their_flags_stay_as_the_first_release_cut_them(load, db, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("tablehaul.plan.planning.short_names", lambda names: {})
        names = [column.name for column in load(costs("(X)", "(D)")).report.columns]
    assert [name[-5:] for name in names[1:]] == ["_2019", "_flag", "_2020", "_fl_2"]
    for mode in ("replace", "merge"):
        load(costs("5", f"{len(mode)}*"), mode=mode, key="k")
        assert columns_of(db) == names
        assert db("table t order by k desc")[0] == ("c", 5, None, len(mode), "*")


def test_only_numbers_like_a_spreadsheets_dates_get_its_warning(read):
    text = "Date,Date of search,Date of stop,Due date\n"
    text += '45123,"23,746",3,90210\n45124,"30,083",23746,45123\n'
    (warning,) = read(text, decimal_mark="point").warnings
    assert warning.startswith("t.csv: date holds five-digit numbers")
