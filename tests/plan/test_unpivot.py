"""Wide tables as long ones: --unpivot and --split-column."""

import json
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest
import yaml
from saved_formats import parquet, xlsx

from tablehaul.cli.summary import summary_text
from tablehaul.datasets.entries import read_datasets
from tablehaul.datasets.save_entry import save_entries
from tablehaul.errors import TablehaulError
from tablehaul.options import IngestOptions
from tablehaul.plan.inspection import inspect

WIDE = "Land,2019,2020,2021\nCH,1,2,3\nAT,4,,6\n"
FLAGGED = (
    "freq,na_item,geo\\TIME_PERIOD\t2019-Q4 \t2020-Q1 \t2020-Q2 \n"
    "Q,B1,AT\t12.3 p\t: \t: u\n"
    "Q,B1,BE\t4 bep\t5.5 \t: c\n"
    "Q,B1,CH\t7 d\t-1 e\t2 e\n"
)


def table_of(read, content, name="t.csv", **values):
    """Return the columns' types by name, and the rows, which must not depend on the chunks."""
    (table,), (other,) = (read(content, name, chunk_size=n, **values).tables for n in (None, 1))
    assert table == other
    return {column.name: column.type for column in table.columns}, table.preview


def test_a_statistics_file_with_a_joint_key_and_flags(load, db):
    options = {"split_column": "freq_na_item_geo_time_period", "unpivot": "2019.."}
    loaded = load(FLAGGED, "t.tsv", key="geo,period", **options)
    assert (loaded.report.records, loaded.report.rows, loaded.warnings) == (3, 9, [])
    names = [column.name for column in loaded.report.columns]
    assert names == ["freq", "na_item", "geo", "period", "value", "value_flag"]
    assert db("select period, value, value_flag from t where geo = 'AT' order by 1") == [
        (date(2019, 10, 1), Decimal("12.3"), "p"),
        (date(2020, 1, 1), None, None),
        (date(2020, 4, 1), None, "u"),
    ]
    assert db("select sum(value), string_agg(value_flag, ' ' order by geo, period) from t") == [
        (Decimal("29.8"), "p u bep c d e e")
    ]


def test_a_letter_is_a_flag_only_in_a_series_that_has_plain_numbers(read):
    types, _ = table_of(read, "k,2019,2020\na,1,2 p\nb,3,4 p\n", unpivot="2019..")
    assert (types["value"], types["value_flag"]) == ("bigint", "text")
    for text in ("k,2019,2020\na,720p,480p\n", "k,old,new\na,1,720p\nb,2,3\n"):
        found = read(text, unpivot=text[2:].partition("\n")[0])
        assert found.tables[0].columns[-1].type == "text"
        assert "--type value=numeric" in found.warnings[0]


@pytest.mark.parametrize(
    ("names", "options", "kind", "periods"),
    [
        ("2019 [YR2019],2020 [YR2020]", {}, "bigint", [2019, 2020]),
        ("2019 [YR2019],Y2020", {"type": "period=text"}, "text", ["2019 [YR2019]", "Y2020"]),
        ("2019,2020", {"type": "period=date"}, "date", ["2019-01-01", "2020-01-01"]),
        ("2019-12,2020M01,Feb 2020", {}, "date", ["2019-12-01", "2020-01-01", "2020-02-01"]),
        ("2019Q4,Q1 2020", {}, "date", ["2019-10-01", "2020-01-01"]),
        ("2020-W01,2020-W53", {}, "date", ["2019-12-30", "2020-12-28"]),
        ("1/22/20,2/1/20", {}, "date", ["2020-01-22", "2020-02-01"]),
        ("1/2/2020,1/3/2020", {"date_order": "dmy"}, "date", ["2020-02-01", "2020-03-01"]),
        ("2019,2019Q1", {}, "text", ["2019", "2019Q1"]),
        ("2010-11,2011-12", {}, "text", ["2010-11", "2011-12"]),
    ],
)
def test_periods_are_typed_where_they_have_one_step(read, names, options, kind, periods):
    text = f"k,{names}\na{',1' * len(periods)}\n"
    types, rows = table_of(read, text, unpivot=names, header=True, **options)
    assert (types["period"], [row[1] for row in rows]) == (kind, periods)


def test_ranges_go_by_time_if_their_ends_are_periods_and_otherwise_by_place(read):
    text = "k,2021 (p),2020,Note,2019,Men,Women,\na,1,2,3,4,5,6,\n"
    for spec, values in {
        "2000..": [1, 2, 4],
        "..2020": [2, 4],
        "2021..2020": [1, 2],
        "men..": [5, 6],
        "Note..men": [3, 4, 5],
        "women,2019..2019,2021_p": [1, 4, 6],
    }.items():
        found = read(text, unpivot=spec, into="what,n", columns="n", header=True)
        assert ([n for (n,) in found.tables[0].preview], found.warnings) == (values, []), spec
    assert 'does not take "2019"' in read(WIDE, unpivot="2020..").warnings[0]


@pytest.mark.parametrize("kind", ["json", "xlsx", "parquet"])
def test_typed_formats_give_one_type_to_columns_of_several(read, kind):
    columns = {"k": ["a-1", "b-2"], "2019": [1, None], "2020": [2.5, -3.0], "2021": [None, None]}
    columns["2022"] = ["7 p", "-999"]
    table = pa.table(columns)
    content = {
        "json": lambda: json.dumps(table.to_pylist()),
        "xlsx": lambda: xlsx(A=[[*columns], *zip(*columns.values(), strict=True)]),
        "parquet": lambda: parquet(table),
    }[kind]()
    options = {"split_column": {"k": "name-n"}, "unpivot": "2019..", "null": "-999"}
    types, rows = table_of(read, content, "t", type="value=numeric", header=True, **options)
    assert [*types.values()] == ["text", "bigint", "bigint", "numeric", "text"]
    assert [row[:3] for row in rows[3:5]] == [["a", 1, 2022], ["b", 2, 2019]]
    assert [row[3] and float(row[3]) for row in rows] == [1, 2.5, None, 7, None, -3, None, None]
    assert [row[4] for row in rows] == [None] * 3 + ["p"] + [None] * 4


def test_files_with_other_periods_make_one_table(read, write):
    write('k,2019,2020,\n"NULL",1,"",\n,2,NULL,\n', "in/year=1/a.csv")
    folder = write("2022,2021,k,\n3,4,b,\n", "in/year=2/b.csv").parents[1]
    options = {"table": "t", "fill_down": "k", "row_number": True, "header": True}
    assert table_of(read, folder, unpivot="2019..", **options)[1] == [
        ["NULL", 2019, 1, 1, 1],
        ["NULL", 2020, None, 1, 2],
        ["NULL", 2019, 2, 1, 3],
        ["NULL", 2020, None, 1, 4],
        ["b", 2022, 3, 2, 5],
        ["b", 2021, 4, 2, 6],
    ]
    with pytest.raises(TablehaulError, match=r'a.csv has no column "2021\.\.", which --unpivot'):
        read(folder, unpivot="2021..", **options)


def test_next_years_file_merges_and_other_steps_are_held_back(load, db):
    options = {"unpivot": "2019..", "into": "Year,people", "mode": "merge", "key": "land,year"}
    load(WIDE, **options)
    report = load("Land,2020,2021,2022\nCH,2,30,4\nAT,,6,7\n", **options).report
    assert report.merged == {"inserted": 2, "updated": 1, "unchanged": 3}
    assert db("select sum(people), max(year) from t") == [(54, 2022)]

    options |= {"table": "q"}
    load("Land,2019Q1,2019Q2\nCH,1,2\n", **options)
    with pytest.raises(TablehaulError, match='"year" has had quarters, and now has months'):
        load("Land,2019M01,2019M02\nCH,1,2\n", **options)
    options |= {"table": "mixed"}
    load("Land,2019,2019Q1\nCH,1,2\n", **options)
    load("Land,2019Q1,2019Q2\nCH,1,2\n", **options)
    assert db("select year from mixed order by 1") == [("2019",), ("2019Q1",), ("2019Q2",)]


@pytest.mark.parametrize("is_json", [False, True])
def test_every_record_and_row_is_accounted_for(load, db, is_json):
    rows = [["a,x", "1", "", "3"], ["b", "4", "5", "6"], ["c,y", "oops", "-8", "9"]]
    lines = ["\t".join(row) for row in [["k", "2019", "2020", "2021"], *rows]]
    if is_json:
        lines = [json.dumps(dict(zip(lines[0].split(), row, strict=True))) for row in rows]
    loaded = load(
        "\n".join(lines),
        "t.txt",
        **{"split_column": "k=name,code", "unpivot": "2019..", "rename": "value=n"},
        **{"type": "n=bigint", "check": "n is null or n > 0", "dropna_columns": "n"},
        **{"on_bad_row": "reject", "max_rejects": "50%", "chunk_size": 20},
    )
    report, first = loaded.report, 1 if is_json else 2
    assert (report.records, report.rows, report.rejected, report.dropped) == (3, 3, 3, 1)
    assert db("select name, period, n from t order by n") == [
        *[("a", 2019, 1), ("a", 2021, 3), ("c", 2021, 9)]
    ]
    split, *cells = db("select line, raw, reason from _tablehaul.rejects order by line, raw")
    assert (split[0], split[2]) == (first + 1, "a value of k that does not have 2 parts")
    assert [(line, json.loads(raw)) for line, raw, _ in cells] == [
        (first + 2, {"name": "c", "code": "y", "period": "2019", "value": "oops"}),
        (first + 2, {"name": "c", "code": "y", "period": "2020", "value": "-8"}),
    ]


def test_the_summary_and_a_transform_count_the_rows_made(read, write):
    steps = write("def late(df):\n    return df[df.period > 2019]\n", "steps.py")
    text = summary_text(read(WIDE, unpivot="2019..", transform=f"{steps}:late"), as_json=False)
    assert "4 rows, 3 columns" in text
    assert "Unpivot:  2 records became 6 rows\n  Dropped:  2 of 6 rows\n" in text


def test_a_split_takes_its_separator_from_the_names(read):
    text = "place\tn\nWinston-Salem - NC\t1\n\t2\nParis\t3\n"
    options = {"split_column": "place=city - state", "delimiter": "tab"}
    assert table_of(read, text, pad_short_rows=True, **options)[1] == [
        *(["Winston-Salem", "NC", 1], [None, None, 2], ["Paris", None, 3])
    ]
    with pytest.raises(TablehaulError, match=r"(?s)line 4.*name for each part.*--pad-short-rows"):
        read(text, max_rejects=0, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"into": "a,b"}, "--into is for --unpivot"),
        ({"unpivot": "2019..", "into": "a"}, "two names"),
        ({"unpivot": "2019..", "into": "land,n"}, 'two columns called "land"'),
        ({"unpivot": "2019,2030"}, 'no column "2030", which --unpivot'),
        ({"unpivot": "2019..", "columns": "2019"}, 'no column "2019", which --columns'),
        ({"unpivot": "2019..", "names": "k,2019,Y2019,x"}, "could not be told apart"),
        ({"split_column": "land"}, "does not name the parts"),
        ({"split_column": "place=a,b"}, "no column .* which --split-column"),
    ],
)
def test_what_cannot_be_right_is_refused(read, options, message):
    with pytest.raises(TablehaulError, match=message):
        read(WIDE, **options)


def test_inspect_suggests_options_and_saves_each_with_its_table(read, write, tmp_path):
    split, unpivot = read(FLAGGED, "t.tsv").tables[0].suggestions
    assert split.endswith("--split-column freq_na_item_geo_time_period")
    assert "pass --unpivot 2019-Q4.. to" in unpivot
    write(FLAGGED, "in/gdp.tsv")
    values = {"source": write("code,name\nAT,Austria\nBE,\n", "in/geo.csv").parent}
    values |= {"split_column": split.split()[-1], "unpivot": "2019-Q4..", "into": "quarter,gdp"}
    values |= {"rename": "na_item=item", "key": "gdp.geo,quarter", "fill_down": "name"}
    options = IngestOptions.parse(IngestOptions.grouped(values))
    report, plans = inspect(options, 9)
    save_entries(path := tmp_path / "datasets.yaml", options, plans)
    assert [("into" in e, "fill_down" in e) for e in yaml.safe_load(path.read_text())] == [
        *[(True, False), (False, True)]
    ]
    again = [inspect(dataset.options, 9)[0].tables[0] for dataset in read_datasets(path, tmp_path)]
    assert [table.preview for table in again] == [table.preview for table in report.tables]
