"""One small table, saved in many ways."""

import io
import json
import sqlite3
from contextlib import closing
from datetime import date
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import xlwt
from packing import COMPRESSORS

HEADER = ["id", "name", "day", "amount"]
ROWS = [
    (1, "Zoë", date(2024, 1, 13), Decimal("1234.5")),
    (2, "Ada", date(2024, 2, 3), Decimal("-7.25")),
]
CELLS = [[n, name, day, float(amount)] for n, name, day, amount in ROWS]
OBJECTS = [dict(zip(HEADER, [n, name, str(day), x], strict=True)) for n, name, day, x in CELLS]
LINES = "".join(json.dumps(one) + "\n" for one in OBJECTS)


def xlsx(merged=(), **sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(buffer)
    return buffer.getvalue()


def xls():
    book, buffer = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("A")
    for y, row in enumerate([HEADER, *CELLS]):
        for x, cell in enumerate(row):
            style = "YYYY-MM-DD" if isinstance(cell, date) else "General"
            sheet.write(y, x, cell, xlwt.easyxf(num_format_str=style))
    book.save(buffer)
    return buffer.getvalue()


def ods():
    buffer = io.BytesIO()
    pd.DataFrame(CELLS, columns=HEADER).to_excel(buffer, engine="odf", index=False)
    return buffer.getvalue()


def parquet(table, **options):
    buffer = io.BytesIO()
    pq.write_table(table, buffer, **{"row_group_size": 1, **options})
    return buffer.getvalue()


def sqlite():
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("create table t (id int, name text, day date, amount decimal)")
        database.executemany("insert into t values (?, ?, ?, ?)", ([*o.values()] for o in OBJECTS))
        return database.serialize()


def marked_up(row, cell):
    """Return the records as elements. `cell` is a format of a name and a value."""
    cells = ("".join(cell.format(*pair) for pair in one.items()) for one in OBJECTS)
    return "".join(map(row.format, cells))


ARFF = """% A comment
@RELATION sales
@attribute id integer
@ATTRIBUTE 'name' string
@attribute day date "dd/MM/yyyy"
@attribute amount numeric
@data
1,'Zoë',13/01/2024,1234.5
% Another
{0 2, 1 Ada, 2 03/02/2024, 3 -7.25}
"""
SAVINGS = {
    "xlsx": xlsx(A=[HEADER, *CELLS]),
    "xlsx with a title and notes": xlsx(
        About=[["These are the sales of two days."]],
        A=[["Sales"], [], HEADER, [" "], *CELLS, [], ["Source: the till"]],
        Empty=[],
    ),
    "xlsx away from the corner": xlsx(A=[[], *([None, *row] for row in [HEADER, *CELLS])]),
    "xlsx as text": xlsx(
        A=[
            [name.upper() for name in HEADER],
            ["1", "Zoë", "13.01.2024", "1234.5"],
            ["2", "Ada", "03.02.2024", "-7.25"],
        ]
    ),
    "xls": xls(),
    "ods": ods(),
    "json lines": LINES,
    "json lines from Windows": LINES.replace("\n", "\r\n\r\n").encode("utf-16"),
    "json lines with a title": "Sales\n" + LINES,
    "json lines in two cases": LINES.replace('"id"', '"ID"', 1),
    "json lines as text": LINES.replace("1234.5", '"1234.5"')
    .replace("2024-01-13", "1/13/2024")
    .replace("2024-02-03", "2/3/2024"),
    "json lines packed": COMPRESSORS["gz"](LINES.encode()),
    "json array": json.dumps(OBJECTS),
    "json array by lines": "[\n" + LINES.strip().replace("\n", ",\n") + "\n]\n",
    "json array indented": "\ufeff" + json.dumps(OBJECTS, indent=2, ensure_ascii=False),
    "json objects indented": "".join(json.dumps(one, indent=1) for one in OBJECTS),
    "json answer": json.dumps({"count": 2, "results": OBJECTS}),
    "json rows": json.dumps([HEADER, *(list(one.values()) for one in OBJECTS)]),
    "json named rows": json.dumps({"fields": HEADER, "data": [[*o.values()] for o in OBJECTS]}),
    "json columns": json.dumps({name: [one[name] for one in OBJECTS] for name in HEADER}),
    "json answer two deep": json.dumps({"ok": True, "result": {"n": 2.5e10, "rows": OBJECTS}}),
    "xml": f"<all>{marked_up('<sale>{}</sale>', '<{0}>{1}</{0}>')}</all>",
    "xml attributes": "<all>" + marked_up("<sale{}/>", ' {}="{}"') + "</all>",
    "sqlite": sqlite(),
    "arff": ARFF,
    "arff in cp1252": ARFF.replace("\n", "\r\n").encode("cp1252"),
    "parquet": parquet(pa.table(list(map(list, zip(*ROWS, strict=True))), HEADER)),
}
