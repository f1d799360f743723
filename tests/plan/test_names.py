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
