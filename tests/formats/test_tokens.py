import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tablehaul.errors import TablehaulError
from tablehaul.formats.delimited.dialect import Dialect
from tablehaul.formats.delimited.ranges import ranges
from tablehaul.formats.delimited.tokens import Tokens

COMMA = Dialect(delimiter=",", quote='"')


def cells(text, dialect=COMMA):
    tokens = Tokens(text.encode(), dialect)
    return [None if tokens.misquoted[n] else tokens.cells(n) for n in range(len(tokens))]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\r\nc,d\re,f\n", [["a", "b"], ["c", "d"], ["e", "f"]]),
        (' a ,\t" b " , c \r\n', [["a", " b ", "c"]]),
        ('"a,""b""\r\nc",""', [['a,"b"\r\nc', ""]]),
        ('5" nail,a""b\n"x""y",12" rule', [['5" nail', 'a""b'], ['x"y', '12" rule']]),
        ('"Best" burger,1', [['"Best" burger', "1"]]),
        ('1,"open\n2,"shut"\n', [None, ["2", "shut"]]),
        ('1,"a "b" c"\n2,x', [None, ["2", "x"]]),
        ("  ,  \n", [["", ""]]),
    ],
)
def test_fields(text, expected):
    assert cells(text) == expected


def test_runs_of_blanks_separate():
    aligned = Dialect(delimiter=" ", quote='"')
    assert cells(' 1   2\t"a b" \n\n3 4 ""', aligned) == [["1", "2", "a b"], [], ["3", "4", ""]]


@given(
    st.lists(st.lists(st.text('a é,;"\r\n\t'), min_size=2, max_size=4), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_what_the_csv_module_writes_is_read_back(rows, delimiter, end):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=end, quoting=csv.QUOTE_ALL).writerows(rows)
    assert cells(text.getvalue(), Dialect(delimiter=delimiter, quote='"')) == rows


LONG = st.lists(st.sampled_from([*'é,"\r\n', "\r\n", "x" * 29, "x" * 62]), max_size=6).map("".join)


@settings(max_examples=300)
@given(st.lists(st.lists(LONG, min_size=3, max_size=3), min_size=1), st.integers(1, 300))
def test_long_values_and_their_lines_are_those_of_the_csv_module(tmp_path, rows, size):
    path, expected = tmp_path / "t", []
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    with path.open(encoding="utf-8", newline="") as file:
        reader, line = csv.reader(file), 1
        for row in reader:
            expected.append((line, *row))
            line = reader.line_num + 1
    found = []
    for piece in ranges("t", path, COMMA, 0, 1, size):
        tokens = Tokens(piece.read(path), COMMA)
        records = np.arange(len(tokens))
        columns = np.array(tokens.columns(records, range(3)).to_pylist(), object).reshape(3, -1)
        found += zip(piece.first_line + tokens.lines_before(records), *columns, strict=True)
    assert found == expected


@settings(max_examples=1500)
@given(st.text('a,"" \r\n', min_size=1, max_size=40), st.integers(1, 12), st.sampled_from(", "))
def test_records_and_lines_do_not_depend_on_where_a_file_is_cut(tmp_path, text, size, delimiter):
    path = tmp_path / "t"
    path.write_bytes(text.encode())
    dialect = Dialect(delimiter=delimiter, quote='"')

    def records(size):
        for piece in ranges("t", path, dialect, 0, 1, size):
            tokens = Tokens(piece.read(path), dialect)
            for n in range(len(tokens)):
                line = piece.first_line + tokens.lines_before([n])[0]
                yield line, tokens.cells(n), tokens.misquoted[n]

    assert list(records(size)) == list(records(1000))


def test_a_record_past_the_limit_is_refused(write):
    path = write(b'1,2\n3,"' + b"x" * (65 << 20))
    with pytest.raises(TablehaulError, match="line 2 is longer than 64 MiB"):
        list(ranges("t", path, COMMA, 0, 1, 1 << 22))
