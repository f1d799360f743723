"""Workloads that are made of another's sales: other formats, and later deliveries.

Large libraries are imported late, to keep small the process that starts the timed commands.
"""

import csv
import json
import sqlite3
import subprocess
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import cache
from itertools import islice
from typing import Any

from sales import EPOCH
from workloads import Workload, sales

PERIODS = 60
_UNITS = 8  # The position of the column units_sold.
_BASKET_ITEMS = 4

Record = dict[str, Any]


def _records(workload: Workload) -> Iterator[Record]:
    """Yield the sales with dates and numbers. A float prints as the amount that it was made of."""
    day = cache(lambda text: datetime.strptime(text, "%m/%d/%Y").date())
    parsers: dict[str, Any] = {"text": str, "bigint": int, "numeric": float, "date": day}
    with workload.clean.open(encoding="ascii") as file:
        for row in islice(csv.reader(file), 1, None):
            pairs = zip(workload.columns.items(), row, strict=True)
            yield {name: parsers[kind](value) for (name, kind), value in pairs}


def _json(value: object) -> str:
    return json.dumps(value, default=date.isoformat)


def _written(
    workload: Workload, suffix: str, items: Iterable[str], frame: str = "@\n", separator: str = "\n"
) -> Workload:
    """Write the items in the place of the frame's @, and return the workload with that source."""
    path, (start, end) = workload.source.with_suffix(suffix), frame.split("@")
    path.write_text(start + separator.join(items) + end, encoding="ascii")
    return replace(workload, source=path)


def _with_units_check(workload: Workload, units: str) -> Workload:
    """Add a check that an SQL expression sums to the units sold."""
    sums = f"{workload.sums}, sum(({units})::numeric)"
    return replace(workload, sums=sums, totals=[*workload.totals, workload.totals[1]])


def as_json_array(workload: Workload) -> Workload:
    return _written(workload, ".json", map(_json, _records(workload)), "[@]\n", ",\n")


def as_json_lines(workload: Workload) -> Workload:
    return _written(workload, ".jsonl", map(_json, _records(workload)))


def as_nested_json_lines(workload: Workload) -> Workload:
    lines = (
        _json({**row, "shipment": {"units": row["units_sold"], "tags": [row["item_type"]]}})
        for row in _records(workload)
    )
    return _with_units_check(_written(workload, ".nested.jsonl", lines), "shipment->'units'")


def as_baskets(workload: Workload) -> Workload:
    """Write JSON Lines in which each record has a list of sales, for `--unnest items`."""
    rows = _records(workload)
    baskets = iter(lambda: list(islice(rows, _BASKET_ITEMS)), [])
    lines = (_json({"basket": n, "items": items}) for n, items in enumerate(baskets))
    written = _written(workload, ".baskets.jsonl", lines)
    return replace(written, relation="t join t_items using (t_id)")


def as_geojson(workload: Workload) -> Workload:
    def feature(row: Record) -> str:
        point = {"type": "Point", "coordinates": [row["units_sold"] / 100, 48.137154]}
        return _json({"type": "Feature", "properties": row, "geometry": point})

    frame = '{"type": "FeatureCollection", "features": [@]}\n'
    written = _written(workload, ".geojson", map(feature, _records(workload)), frame, ",\n")
    return _with_units_check(written, "100 * (geometry->'coordinates'->0)::numeric")


def as_xml(workload: Workload) -> Workload:
    element = "<sale>" + "".join(f"<{n}>{{{n}}}</{n}>" for n in workload.columns) + "</sale>"
    frame = '<?xml version="1.0"?>\n<sales>\n@\n</sales>\n'
    return _written(workload, ".xml", map(element.format_map, _records(workload)), frame)


def as_html(workload: Workload) -> Workload:
    """Write an HTML table under the name of a workbook, as web applications export one."""
    header = "".join(f"<th>{name}</th>" for name in workload.columns)
    row = "<tr>" + "".join(f"<td>{{{name}}}</td>" for name in workload.columns) + "</tr>"
    frame = f"<!doctype html>\n<title>Sales</title>\n<table>\n<tr>{header}</tr>\n@\n</table>\n"
    return _written(workload, ".xls", map(row.format_map, _records(workload)), frame)


def as_xlsx(workload: Workload) -> Workload:
    from openpyxl import Workbook  # type: ignore[import-untyped]

    book, path = Workbook(write_only=True), workload.source.with_suffix(".xlsx")
    sheet = book.create_sheet()
    sheet.append(list(workload.columns))
    for row in _records(workload):
        sheet.append(list(row.values()))
    book.save(path)
    return replace(workload, source=path)


def as_sqlite(workload: Workload) -> Workload:
    path, kinds = workload.source.with_suffix(".db"), {"bigint": "integer", "numeric": "real"}
    columns = ", ".join(f"{n} {kinds.get(kind, 'text')}" for n, kind in workload.columns.items())
    # A column's declared type turns the text of a number into a number.
    rows = (list(map(str, row.values())) for row in _records(workload))
    marks = ", ".join("?" * len(workload.columns))
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(f"create table sales ({columns})")
        database.executemany(f"insert into sales values ({marks})", rows)
    return replace(workload, source=path)


def _arrow_table(workload: Workload) -> Any:
    """Return the sales with dates and exact decimals."""
    import pyarrow as pa
    import pyarrow.csv

    kinds = {"text": pa.string(), "bigint": pa.int64(), "numeric": pa.decimal128(18, 2)}
    types = {name: kinds.get(kind, pa.timestamp("s")) for name, kind in workload.columns.items()}
    schema = pa.schema((n, pa.date32() if t == pa.timestamp("s") else t) for n, t in types.items())
    options = pyarrow.csv.ConvertOptions(column_types=types, timestamp_parsers=["%m/%d/%Y"])
    header = pyarrow.csv.ReadOptions(column_names=list(types), skip_rows=1)
    return pyarrow.csv.read_csv(workload.clean, header, convert_options=options).cast(schema)


def as_parquet(workload: Workload) -> Workload:
    import pyarrow.parquet as pq

    path = workload.source.with_suffix(".parquet")
    pq.write_table(_arrow_table(workload), path, store_decimal_as_integer=True)
    return replace(workload, source=path)


def with_profile(workload: Workload) -> Workload:
    """Add the figures that a profile must report."""
    table, profile = _arrow_table(workload), {}
    for name in table.column_names:
        values = table[name].unique().sort()
        profile[name] = (len(values), str(values[0]), str(values[-1]))
    return replace(workload, profile=profile)


def as_clean(workload: Workload) -> Workload:
    return replace(workload, source=workload.clean)


def as_7z(workload: Workload) -> Workload:
    path = workload.source.with_suffix(".7z")
    subprocess.run(["7z", "a", "-mx=1", path, workload.source], check=True, capture_output=True)
    return replace(workload, source=path)


def as_small_files(workload: Workload) -> Workload:
    """Spread the sales over 500 files in one zip."""
    header, *lines = workload.source.read_bytes().splitlines(keepends=True)
    path = workload.source.with_suffix(".zip")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for n in range(min(500, len(lines))):
            archive.writestr(f"part_{n:03}.csv", header + b"".join(lines[n::500]))
    return replace(workload, source=path)


def as_periods(workload: Workload) -> Workload:
    """Spread the sales over a CSV file for each day from EPOCH on, with a dated address."""
    lines = [",".join(map(str, row.values())) for row in _records(workload)]
    for n in range(PERIODS):
        frame = ",".join(workload.columns) + "\n@\n"
        _written(workload, f".{EPOCH + timedelta(n)}.csv", lines[n::PERIODS], frame)
    return replace(workload, source=workload.source.with_suffix(".{date}.csv"))


def changed(workload: Workload) -> Workload:
    """Write the next delivery, in which every tenth row has no units."""
    path, (rows, units, *others) = workload.source.with_suffix(".changed.csv"), workload.totals
    with workload.source.open("rb") as source, path.open("wb") as target:
        target.write(source.readline())
        for n, line in enumerate(source):
            if n % 10:
                target.write(line)
            else:
                fields = line.split(b",")
                units, fields[_UNITS] = units - int(fields[_UNITS]), b"0"
                target.write(b",".join(fields))
    return replace(workload, source=path, clean=path, totals=[rows, units, *others])


def as_second_snapshot(workload: Workload) -> Workload:
    """Take the totals of a history's current rows, and count the closed tenth."""
    return replace(
        workload,
        sums=f"{workload.sums}, (select count(valid_to) from t)",
        totals=[*workload.totals, (workload.totals[0] + 9) // 10],
        relation="t where valid_to is null",
    )


def two_more(workload: Workload) -> Workload:
    """Write two sales that the workload lacks. The totals are those of both together."""
    more = sales(workload.source.parent, 2)
    header, *lines = more.source.read_bytes().splitlines(keepends=True)
    # Every file begins with these two, so they get other regions.
    more.source.write_bytes(header + b"".join(b"New " + line for line in lines))
    totals = [old + new for old, new in zip(workload.totals, more.totals, strict=True)]
    return replace(workload, source=more.source, totals=totals)
