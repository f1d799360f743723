"""One table, saved in the ways that people save it."""

from datetime import date
from decimal import Decimal

import pytest

from tablehaul.errors import TablehaulError

CLEAN = "id,name,day,amount\n1,Zoë,2024-01-13,1234.50\n2,Ada L,2024-02-03,-7.25\n"
ROWS = [
    (1, "Zoë", date(2024, 1, 13), Decimal("1234.50")),
    (2, "Ada L", date(2024, 2, 3), Decimal("-7.25")),
]
HEADER, FIRST, SECOND = CLEAN.splitlines(keepends=True)
SEMICOLONS = CLEAN.replace(",", ";")


def dated(first, second):
    return CLEAN.replace("2024-01-13", first).replace("2024-02-03", second)


def enclosed(quote):
    return "".join(
        f"{quote}{line.replace(',', f'{quote},{quote}')}{quote}\n" for line in CLEAN.splitlines()
    )


SAVINGS = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "aligned": CLEAN.replace(",", "   ").replace("Ada L", '"Ada L"'),
    "sep line": "sep=;\r\n" + SEMICOLONS,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "spaces": CLEAN.replace(",", " , "),
    "quoted": enclosed('"'),
    "apostrophes": enclosed("'"),
    "capitals": HEADER.upper() + FIRST + SECOND,
    "empty rows": f"\n{HEADER}\n{FIRST}  \n{SECOND},,,\n\n",
    "empty column": CLEAN.replace("\n", ",\n"),
    "separator after rows only": HEADER + (FIRST + SECOND).replace("\n", ",\n"),
    "title": "Sales, by day\n\n" + CLEAN,
    "padded title": "Sales by day,,,\n,,,\n" + CLEAN,
    "export details": "Exported:,2024-03-01,,\nBy:,Ada,,\n,,,\n" + CLEAN,
    "comments": "# made by hand\n# twice\n" + CLEAN,
    "units": HEADER + ",,yyyy-mm-dd,EUR\n" + FIRST + SECOND,
    "numbers above": "1,2,3,4\n" + CLEAN,
    "a ruler": HEADER + "--,----,---,------\n" + FIRST + SECOND,
    "footnotes": CLEAN + "\n* Estimated, in part\nSource: the till\n",
    "padded footnotes": CLEAN + ',,,\nNote: rounded,,,\n"Two\nlines",,,\n,,,\n',
    "row count": CLEAN + "(2 rows)\n",
    "mixed line ends": CLEAN.replace("\n", "\r", 1).replace("50\n", "50\r\n"),
    "other languages": dated("13. Januar 2024", "3 février 2024"),
    "weekdays": dated('"Saturday, January 13, 2024"', "Sat 3 Feb 2024"),
    "japanese dates": dated("2024年1月13日", "2024年02月03日"),
    "joined files": HEADER + FIRST + HEADER + SECOND,
    "us dates": dated("1/13/2024", "2/3/2024"),
    "european dates": dated("13.01.2024", "03.02.2024"),
    "month names": dated("13 Jan 2024", '"February 3, 2024"'),
    "decimal commas": SEMICOLONS.replace("1234.50", "1.234,50").replace("7.25", "7,25"),
    "thousands": CLEAN.replace("1234.50", '"1,234.50"'),
    "double colons": CLEAN.replace(",", "::"),
    "double pipes": CLEAN.replace(",", "||"),
    "a long preamble": "Made by, for, and with, the till\n" * 150 + CLEAN.replace(",", "\t"),
    "total": CLEAN + "Total,,,1227.25\n",
    "currency": CLEAN.replace("1234.50", '"$1,234.50"').replace("-7.25", "($7.25)"),
    "short years": dated("1/13/24", "2/3/24"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_resaved_file_gives_the_clean_result(load, db, saving):
    report = load(SAVINGS[saving]).report
    assert [column.name for column in report.columns] == ["id", "name", "day", "amount"]
    assert db("select * from t order by id") == ROWS


def test_what_is_skipped_is_reported(look):
    found = look(f"Sales\n\n{HEADER}{FIRST}\n{HEADER}{SECOND}")
    assert found.report.skipped_lines == 4
    assert (found.report.title, found.warnings) == ("Sales", [])


@pytest.mark.parametrize(
    ("text", "names", "rows", "warning"),
    [
        ("1,2\n3,4\n", ["column_1", "column_2"], 2, "--names"),
        ("low,big\nlow,small\nhigh,big\n", ["column_1", "column_2"], 3, "--names"),
        ("who,city\nAda,London\n", ["who", "city"], 1, "--no-header"),
        ("agency_id,agency_name\nMTA,Metro\n", ["agency_id", "agency_name"], 1, None),
        (
            "By,Ada,\n,,\nname,city,job\nAda,Bath,poet\nBo,Bern,cook\n",
            ["name", "city", "job"],
            2,
            None,
        ),
        ("land,2019,2020\nA,5,6\nB,7,9\n", ["land", "2019", "2020"], 2, None),
        ("land,2019\nA,5\nB,7\n", ["land", "2019"], 2, "--no-header"),
        ("A,2019\nB,1987\nC,2001\n", ["column_1", "column_2"], 3, "--names"),
        (",a,b\nUnit,t,t\nKey,K1,K2\n" + "2024-01-13,1,2\n" * 9, ["column_1", "a", "b"], 9, None),
        ("land,1/22/2020\nA,5\nB,7\n", ["land", "1_22_2020"], 2, None),
        (",v\n0,5\n1,6\n", ["column_1", "v"], 2, None),
        ("#,v\n1,a\n2,b\n", ["hash", "v"], 2, None),
        ("id;note\n1;a, b, c\n2;d, e, f\n", ["id", "note"], 2, None),
        ('1.5  8\t"a b"\n?    4\t"c"\n2.5  6\t"d"\n', [f"column_{n}" for n in "123"], 3, "--names"),
        ("amount\n1,5\n2,25\n", ["amount"], 2, "one column"),
        ("a,b\n", ["a", "b"], 0, "no rows"),
        ("item,n\ntea,1\nTotal,1\n", ["item", "n"], 2, "looks like a total"),
        ("item,n,m\ntea,1,2\nSource: the till,,\n", ["item", "n", "m"], 2, "a footnote"),
        ("Tea\nitem,n,m\ntea,1,2\nFrom the till,,\n", ["item", "n", "m"], 1, "as a note"),
    ],
)
def test_headers(look, text, names, rows, warning):
    found = look(text)
    assert ([column.name for column in found.report.columns], found.report.rows) == (names, rows)
    assert warning in " ".join(found.warnings) if warning else not found.warnings


def test_each_guess_can_be_overridden(load, db):
    options = {
        "skip_lines": 2,
        "delimiter": ":",
        "quote": "none",
        "header": False,
        "names": ["A,B"],
    }
    load('x:y\n"\n"p:q\nr:s\n', reading=options)
    assert db("select a, b from t") == [('"p', "q"), ("r", "s")]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("costs £5.00 a box", "cp1252"),
        ("it’s here", "cp1252"),
        ("Москва и Санкт-Петербург", "cp1251"),
        ("東京都の天気は晴れです", "cp932"),
        ("€5.00", "cp1252"),
        ("Łódź i Gdańsk leżą w różnych częściach kraju", "cp1250"),
        ("Příliš žluťoučký kůň úpěl ďábelské ódy", "cp1250"),
        ("Şanlıurfa ve İstanbul arasındaki uçuşlar değişti", "cp1254"),
        ("Šiaulių ir Panevėžio gyventojų skaičius sumažėjo", "cp1257"),
        ("ירושלים היא העיר הגדולה במדינה", "cp1255"),
        ("القاهرة هي أكبر مدينة في مصر", "cp1256"),
        ("กรุงเทพมหานครเป็นเมืองหลวงของประเทศไทย", "cp874"),
        ("Москва и Санкт-Петербург", "cp866"),
        ("Москва и Санкт-Петербург", "iso8859-5"),
        ("北京市和上海市的天气", "gbk"),
        ("臺北市與高雄市的天氣", "big5"),
        ("Zürich", "utf-8"),
    ],
)
def test_an_accent_deep_in_a_file_decides_its_encoding(load, db, text, encoding):
    plain = f"1,{'plain' * 80}\n" * 3_000
    loaded = load(f"id,note\n{plain}2,{text}\n".encode(encoding))
    assert db.one("select note from t where id = 2") == text
    assert (text in " ".join(loaded.warnings)) == (encoding != "utf-8")


def test_decoding_is_strict(look):
    with pytest.raises(TablehaulError, match="line 3 is not valid utf-8"):
        look("a,b\n1,é\n".encode() + b"2,\xe9\n", reading={"encoding": "utf-8"})


def test_nul_bytes_are_removed_with_a_warning(load, db):
    loaded = load("id,note\n" + "1,some words\n" * 20 + "2,ab\0cd\n")
    assert db.one("select note from t where id = 2") == "abcd"
    assert "1 NUL byte" in loaded.warnings[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (bytes(range(256)) * 9, "is not text"),
        ("quota exceeded", "a single line"),
        (",,\n,,\n", "has no rows"),
        (",".join(["1"] * 1601), "1,601 columns"),
    ],
    ids=range(4),
)
def test_what_is_no_table_is_refused(load, db, content, message):
    with pytest.raises(TablehaulError, match=message):
        load(content)
    assert not db.tables()


NAMES = """| A comment: with a colon.
yes, no.   | classes

freq_$:  continuous.
freq_#:  continuous.
Colour Name: red,
   green.
"""


def test_a_names_file_names_the_columns_and_the_class_is_last(load, write, db):
    write(NAMES, "t.names")
    report = load("007,0.5,red,yes\n12,?,?,no\n", "t.data").report
    assert [c.name for c in report.columns] == ["freq_dollar", "freq_hash", "colour_name", "class"]
    assert db("select * from t") == [(7, Decimal("0.5"), "red", "yes"), (12, None, None, "no")]


@pytest.mark.parametrize("data", ["1,2\n3,4\n", "1,2,3,4\n5,6,7,8\n"])
def test_a_names_file_that_disagrees_with_the_data_is_not_used(look, write, data):
    write(NAMES, "t.names")
    found = look(data, "t.data")
    assert found.report.columns[0].name == "column_1"
    assert "does not describe them" in found.warnings[0]
