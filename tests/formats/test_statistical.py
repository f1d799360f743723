"""Stata, SPSS and SAS files keep their types, labels and kinds of missing value."""

import io
import struct
import sys
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from packing import COMPRESSORS, pack
from statistical_files import WRITERS, statistical

from tablehaul.errors import Damage, TablehaulError
from tablehaul.formats.statistical import library
from tablehaul.formats.statistical.signatures import FileKind, kind_of

SALES = {
    "ID": [1, 2, 3],
    "NAME": ["Ada", "007", None],
    "AMOUNT": [0.0, -7.25, None],
    "DAY": [date(2024, 1, 13), date(1959, 12, 31), None],
    "AT": [datetime(2024, 1, 13, 1, 2, 3), datetime(1900, 1, 1), None],
    "CLOCK": [time(8, 30), time(), None],
}
SERIES = {"ID": list(range(30)), "NAME": [f"name {n}" for n in range(30)]}


def types(loaded):
    return {column.name: column.type for column in loaded.report.columns}


def from_pandas(frame, **options):
    buffer = io.BytesIO()
    frame.to_stata(buffer, write_index=False, **options)
    return buffer.getvalue()


def count_rows(content, write):
    """Read a file in this process."""
    found = library.read_tables(kind_of(content), write(content), as_bytes=False)
    return sum(len(block[0]) for block in found if isinstance(block, list))


@pytest.mark.parametrize("suffix", [suffix for suffix in WRITERS if "packed" not in suffix])
def test_types_values_and_labels_are_kept_whatever_the_file_is_called(load, db, suffix):
    content = statistical(suffix, SALES, file_label="Sales", column_labels={"AMOUNT": "In euros"})
    loaded = load(content, "t.csv")
    kinds = ["bigint", "text", "double precision", "date", "timestamp", "time"]
    assert list(types(loaded).values()) == kinds
    assert db("table t order by id") == list(zip(*SALES.values(), strict=True))
    assert db.one("select col_description('t'::regclass, 3)") == "In euros"
    assert (loaded.report.title, loaded.warnings) == ("Sales", [])


def test_a_file_is_found_within_archives(look):
    content = statistical("sav", SERIES)
    assert look(COMPRESSORS["gz"](content), "t.gz").report.rows == 30
    assert look(pack("zip", {"survey": content}), "t.zip").report.rows == 30


@pytest.mark.parametrize(
    "text", ["<stata_dta>", "$FL2,a\n1,2", "r,s\n1,2", "HEADER RECORD,a\n", "s\x02\x01 text"]
)
def test_text_is_not_taken_for_one(text):
    assert kind_of(text.encode()) is None


def test_spss_codes_have_labels_and_its_missing_values_are_flags(load, db):
    content = statistical(
        "sav",
        {"q": [1, 7, 99, -1.5, None], "s": ["a", "b", "x", "a", ""], "QLabel": [1, 2, 3, 4, 5]},
        variable_value_labels={"q": {1: "Yes", 99: "Refused"}, "s": {"a": "A", "x": "Unknown"}},
        missing_ranges={"q": [99, {"lo": -9, "hi": -1}], "s": ["x"]},
    )
    found = types(load(content))
    assert list(found) == ["q", "q_label_2", "q_flag", "s", "s_label", "s_flag", "q_label"]
    assert found["q"] == "bigint"
    assert db("table t order by q_label") == [
        (1, "Yes", None, "a", "A", None, 1),
        (7, None, None, "b", None, None, 2),
        (None, "Refused", "99", None, "Unknown", "x", 3),
        (None, None, "-1.5", "a", "A", None, 4),
        (None, None, None, None, None, None, 5),
    ]


def test_statas_missing_values_are_flags_with_labels(load, db):
    content = statistical(
        "dta",
        {"id": [1, 2, 3, 4], "q": [1, "a", "z", None]},
        variable_value_labels={"q": {1: "Yes", "a": "Refused"}},
        missing_user_values={"q": ["a", "z"]},
    )
    load(content)
    assert db("select q, q_label, q_flag from t order by id") == [
        (1, "Yes", None),
        (None, "Refused", ".a"),
        (None, None, ".z"),
        (None, None, None),
    ]


@pytest.mark.parametrize("suffix", ["sas7bdat", "old.xpt"])
def test_the_missing_values_of_sas_are_flags(load, db, suffix):
    if suffix == "sas7bdat":
        columns = {"id": [1, 2, 3], "q": [5, "A", "_"]}
        content = statistical(suffix, columns, missing_user_values={"q": ["A", "_"]})
    else:
        content = statistical(suffix, {"id": [1, 2, 3], "q": [5, None, None]})
        for letter in (b"A", b"_"):
            content = content.replace(b"." + bytes(7), letter + bytes(7), 1)
    load(content)
    assert db("table t order by id") == [(1, 5, None), (2, None, ".A"), (3, None, "._")]


def test_the_last_row_has_a_say_in_the_columns(look):
    rows = 150_000
    columns = {"x": [1] * rows + [0.5], "q": [1] * rows + ["a"], "day": [1] * rows + [0.5]}
    options = {"missing_user_values": {"q": ["a"]}, "variable_format": {"day": "%td"}}
    found = types(look(statistical("dta", columns, **options)))
    assert found == {"x": "double precision", "q": "bigint", "q_flag": "text", "day": "timestamp"}


def test_whole_numbers_and_fractions_may_follow_each_other(load, db):
    load(statistical("xpt", {"a": [1, 2], "b": [0.5, 1]}), "1.xpt")
    loaded = load(statistical("xpt", {"a": [0.1, 2], "b": [3, 4]}), "1.xpt", mode="append")
    assert types(loaded) == {"a": "numeric", "b": "double precision"}
    assert (Decimal("0.1"), 3) in db("table t")


def test_floats_gain_no_digits_and_long_strings_are_whole(load, db):
    floats = np.array([0.1, 1.5e10, 100_000_008], np.float32)
    frame = pd.DataFrame({"x": floats, "n": np.int8([1, 2, 3]), "s": ["é" * 3000, "", "b"]})
    load(from_pandas(frame, version=119, byteorder=">"))
    assert db("table t order by n") == [
        (0.1, 1, "é" * 3000),
        (1.5e10, 2, None),
        (100000008, 3, "b"),
    ]


TIMES = {
    "dta": [
        ("%tm", 770, date(2024, 3, 1)),
        ("%tq", -1, date(1959, 10, 1)),
        ("%th", 129, date(2024, 7, 1)),
        ("%tw", 51, date(1960, 12, 23)),
        ("%ty", 2024, 2024),
        ("%-tdMon_DD,_CCYY", 1, date(1960, 1, 2)),
        ("%tcHH:MM", 86_400_001, datetime(1960, 1, 2, 0, 0, 0, 1000)),
        ("%tm", 0.5, 0.5),
        ("%tC", 5, 5),
    ],
    "sav": [
        ("DATETIME23.3", 13_000_000_000.123, datetime(1994, 9, 26, 23, 6, 40, 123_000)),
        ("MOYR8", 86_400 * 18, date(1582, 11, 1)),
        ("TIME8", 90_000, timedelta(hours=25)),
        ("DTIME12", 60, timedelta(minutes=1)),
        ("WKDAY9", 2, 2),
        ("ADATE10", 1e300, 1e300),
    ],
    "xpt": [
        ("MONYY7.", 31, date(1960, 2, 1)),
        ("DTDATE9.", 86_400, date(1960, 1, 2)),
        ("E8601DT19.", 1.5, datetime(1960, 1, 1, 0, 0, 1, 500_000)),
        ("DATEFMT.", 3, 3),
        ("DATE9.", 99_999_999, 99_999_999),
    ],
}


@pytest.mark.parametrize("suffix", TIMES)
def test_display_formats_say_what_is_a_date_and_others_stay_numbers(load, db, suffix):
    formats, stored, expected = zip(*TIMES[suffix], strict=True)
    names = [f"v{n}" for n in range(len(formats))]
    columns = {name: [number] for name, number in zip(names, stored, strict=True)}
    formats_by_name = dict(zip(names, formats, strict=True))
    (warning,) = load(statistical(suffix, columns, variable_format=formats_by_name)).warnings
    assert db("table t") == [expected]
    assert f"{names[-1]} ({formats[-1]})" in warning


def test_an_encoding_that_is_not_declared_is_guessed_or_given(load, db):
    frame = pd.DataFrame({"city": ["Москва".encode("cp1251").decode("latin-1"), "Zürich"]})
    content = from_pandas(frame[:1], version=114, variable_labels={"city": frame.city[0]})
    assert not load(content, encoding="windows_1251").warnings
    assert db("select city, col_description('t'::regclass, 1) from t") == [("Москва", "Москва")]
    (warning,) = load(from_pandas(frame[1:], version=114)).warnings
    assert 'gives "Zürich"' in warning
    assert not load(statistical("old.xpt", {"city": ["Zürich"]})).warnings
    assert db.one("table t") == "Zürich"


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_a_declared_encoding_that_is_wrong_can_be_overruled(load, db, suffix):
    content = statistical(suffix, {"city": ["Z?rich"]}).replace(b"Z?rich", b"Z\xfcrich")
    with pytest.raises(TablehaulError, match=r"(?s)not valid in the encoding.*--encoding"):
        load(content)
    load(content, encoding="latin-1")
    assert db.one("table t") == "Zürich"


@pytest.mark.parametrize("suffix", ["xpt", "old.xpt"])
def test_each_member_of_a_transport_file_is_a_table(read, write, suffix):
    members = {"DM": SERIES, "AE": {"TERM": ["a", "", "b"]}, "NONE": {"X": []}}
    first, *others = (statistical(suffix, rows, table_name=n) for n, rows in members.items())
    path = write(first + b"".join(other[240:] for other in others), "study.xpt")
    found = {table.source: table.rows for table in read(path).tables}
    assert found == {"study.xpt/DM": 30, "study.xpt/AE": 3, "study.xpt/NONE": 0}
    assert [table.rows for table in read(path, select=["AE"]).tables] == [3]


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("rows_a_read", [7, 10])
def test_no_row_is_lost_between_reads(write, monkeypatch, suffix, rows_a_read):
    monkeypatch.setattr(library, "_READ_BYTES", 32 * rows_a_read)
    monkeypatch.setattr("tablehaul.formats.statistical.transport._BLOCK_BYTES", 80)
    content = statistical(suffix, {"ID": SERIES["ID"]})
    _, *blocks = library.read_tables(kind_of(content), write(content), as_bytes=False)
    assert len(blocks) > 1
    assert np.concatenate([ids for (ids,) in blocks]).tolist() == SERIES["ID"]


@pytest.mark.parametrize("suffix", WRITERS)
def test_no_cut_gives_fewer_rows(write, suffix):
    content = statistical(suffix, SERIES)
    for size in range(641, len(content), 8 if len(content) < 9999 else 2000):
        try:
            assert count_rows(content[:size], write) == 30, size
        except Damage:
            continue


@pytest.mark.parametrize(("suffix", "records"), [("xpt", 1), ("xpt", 3), ("old.xpt", 1)])
def test_a_transport_file_without_its_last_records_is_refused(write, suffix, records):
    with pytest.raises(Damage):
        count_rows(statistical(suffix, SERIES)[: -80 * records], write)


def test_an_old_stata_file_may_be_padded_but_must_not_miscount_its_rows(write):
    content = statistical("old.dta", SERIES)
    assert count_rows(content + bytes(50), write) == 30
    with pytest.raises(Damage):
        count_rows(content[:6] + struct.pack("<i", 29) + content[10:], write)


@pytest.mark.parametrize("suffix", ["dta", "old.dta"])
def test_statas_labels_must_be_whole(write, suffix):
    content = statistical(suffix, SERIES, variable_value_labels={"ID": {1: "One"}})
    with pytest.raises(Damage):
        count_rows(content[:-3], write)


@pytest.mark.parametrize("suffix", ["sav", "packed.sav", "zsav"])
def test_an_spss_file_may_not_count_its_rows_but_must_not_miscount_them(write, suffix):
    content = statistical(suffix, SERIES)
    assert count_rows(content[:80] + struct.pack("<i", -1) + content[84:], write) == 30
    for rows in (29, 31, 10**9):
        with pytest.raises(Damage):
            count_rows(content[:80] + struct.pack("<i", rows) + content[84:], write)


def test_a_cut_file_is_named_and_loads_nothing(load, db):
    with pytest.raises(TablehaulError, match=r"t\.sav is a corrupt or incomplete SPSS file"):
        load(statistical("sav", SERIES)[:-40], "t.sav")
    assert not db.tables()


def test_a_label_for_a_variable_that_is_not_there_ends_no_process_but_the_readers(look):
    content = statistical("sav", SERIES, variable_value_labels={"ID": {1: "One"}})
    one_variable = struct.pack("<3i", 4, 1, 1)
    assert one_variable in content
    with pytest.raises(TablehaulError, match="corrupt or incomplete SPSS"):
        look(content.replace(one_variable, struct.pack("<3i", 4, 1, 10**6)))


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("kill -SEGV $$", f"incomplete {FileKind.SAV.value} file .its reader crashed"),
        ("echo No module >&2; exit 1", "ended early .No module"),
    ],
)
def test_the_end_of_the_reading_process_is_an_error(look, write, monkeypatch, ending, message):
    program = write(f"#!/bin/sh\nulimit -c 0\n{ending}\n", "python")
    program.chmod(0o700)
    monkeypatch.setattr(sys, "executable", str(program))
    with pytest.raises(TablehaulError, match=message):
        look(statistical("sav", SERIES))


def test_a_survey_too_wide_for_its_labels_has_them_as_comments(load, db):
    names = [f"Q{number}" for number in range(500)]
    labels = {name: {1: "Agrees very strongly", 2: "Does not"} for name in names}
    content = statistical("sav", {name: [1, 2] for name in names}, variable_value_labels=labels)
    loaded = load(content, "t.sav")
    assert (len(types(loaded)), "no room for the 500" in loaded.warnings[0]) == (500, True)
    comment = db.one("select col_description('t'::regclass, 3)")
    assert comment == "Q2: 1 = Agrees very strongly; 2 = Does not"
    assert not load(content, "t.sav", columns="q7,q7_label", table="u").warnings
    assert db("table u") == [(1, "Agrees very strongly"), (2, "Does not")]


def test_a_replace_follows_new_labels_and_keeps_the_users_comments(load, db):
    def delivery(label, **options):
        labels = dict.fromkeys("AB", label)
        values = {name: [len(label)] for name in labels}
        return load(statistical("dta", values, column_labels=labels), "t.dta", **options)

    def comments():
        return db("select col_description('t'::regclass, n) from generate_series(1, 2) n")

    delivery("In pounds")
    db("comment on column t.b is 'Mine'")
    assert not delivery("In euros").warnings
    assert comments() == [("In euros",), ("Mine",)]
    warnings = delivery("In yen", mode="append", force=True).warnings
    assert any('now describes "a" otherwise' in warning for warning in warnings)
    assert comments() == [("In euros",), ("Mine",)]
