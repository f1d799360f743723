"""The files that the benchmark generates from nothing, with their exact totals."""

import csv
import random
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

from sales import COLUMNS, EPOCH, write_sales

_DAYS = "::date - date '2010-01-01'"
_WORDS = "the parcel came late but café staff were naïve and kind Zürich São Paulo again no refund"


@dataclass(frozen=True)
class Workload:
    """A file to load, with its exact totals and what a peer must be told about it."""

    source: Path
    clean: Path
    """The same rows, as one UTF-8 CSV that psql can read."""
    columns: dict[str, str]
    sums: str
    """An SQL select list, whose values must equal `totals`."""
    totals: list[Decimal | int]
    dialect: dict[str, str] = field(default_factory=dict)
    relation: str = "t"
    """What `sums` are selected from, once the file is in the table `t`."""
    profile: dict[str, tuple[int, str, str]] = field(default_factory=dict)
    """Each column's number of distinct values, and its least and greatest."""


def sales(folder: Path, rows: int) -> Workload:
    """Write the sales workload, a typical CSV of text, dates and amounts."""
    path = folder / f"sales_{rows}.csv"
    totals = write_sales(path, rows)
    columns = {name.lower().replace(" ", "_"): kind for name, kind in COLUMNS.items()}
    sums = f"count(*), sum(units_sold), sum(total_profit::numeric), sum(order_date{_DAYS})"
    return Workload(path, path, columns, sums, totals, {"dates": "%m/%d/%Y"})


def text(folder: Path, rows: int) -> Workload:
    """Write a workload of reviews, with quotes, commas, line breaks, accents and NULLs."""
    generator, path = random.Random(1), folder / "text.csv"
    words = [*_WORDS.split() * 3, '"never"', "well,", "so.\nThen"]
    phrases = [" ".join(generator.choices(words, k=generator.randint(3, 40))) for _ in range(5000)]
    columns = {"id": "bigint", "title": "text", "body": "text", "stars": "bigint"}
    characters = titles = 0
    with path.open("w", encoding="utf-8", newline="") as file:
        out = csv.writer(file, lineterminator="\n")
        out.writerow(columns)
        for n in range(rows):
            title = generator.choice(phrases)[:30].strip() if n % 5 else None
            body = " ".join(generator.choices(phrases, k=3))
            out.writerow((n, title, body, n % 6 or None))
            characters, titles = characters + len(body), titles + bool(title)
    sums = "count(*), count(title), sum(length(body))"
    return Workload(path, path, columns, sums, [rows, titles, characters])


def european(folder: Path, rows: int) -> Workload:
    """Write a workload in cp1252, with semicolons, decimal commas and day-first dates."""
    generator = random.Random(2)
    path, clean = folder / "european.csv", folder / "european_clean.csv"
    columns = {"beleg": "bigint", "datum": "date", "ort": "text", "artikel": "text"}
    columns |= {"menge": "bigint", "preis": "numeric", "betrag": "numeric"}
    places = ("München", "Köln", "Düsseldorf", "Gießen", "Hamburg", "Osnabrück")
    goods = ("Käse", "Brötchen", "Müsli", "Weißwein", "Kaffee")
    calendar: list[date] = [EPOCH + timedelta(n) for n in range(4000)]
    spelled = [(f"{day:%d.%m.%Y}", str(day)) for day in calendar]
    amounts, days = Decimal(0), 0
    with path.open("w", encoding="cp1252") as file, clean.open("w", encoding="utf-8") as cleaned:
        print(*columns, sep=";", file=file)
        print(*columns, sep=",", file=cleaned)
        for n in range(rows):
            day, count = generator.randrange(4000), generator.randint(1, 500)
            price = Decimal(generator.randrange(50, 20_000)).scaleb(-2)
            rest = f"{places[n % 6]};{goods[n % 5]};{count};{price};{price * count}\n"
            file.write(f"{n};{spelled[day][0]};{rest.replace('.', ',')}")
            cleaned.write(f"{n},{spelled[day][1]},{rest.replace(';', ',')}")
            amounts, days = amounts + price * count, days + day
    sums = (
        f"count(*), sum(betrag::numeric), sum(datum{_DAYS}), count(nullif(ort = 'München', false))"
    )
    dialect = {"encoding": "latin-1", "delimiter": ";", "decimal": ",", "dates": "%d.%m.%Y"}
    totals: list[Decimal | int] = [rows, amounts, days, (rows + 5) // 6]
    return Workload(path, clean, columns, sums, totals, dialect)


def wide(folder: Path, rows: int) -> Workload:
    """Write a workload of 785 integer columns, four fifths zeros, as in images of digits."""
    generator, path = random.Random(3), folder / "wide.csv"
    columns = {f"pixel{n}": "bigint" for n in range(785)}
    shades = list(map(str, [*range(256), *[0] * 1024]))
    first = last = 0
    with path.open("w", encoding="ascii") as file:
        print(*columns, sep=",", file=file)
        for _ in range(rows):
            row = generator.choices(shades, k=len(columns))
            file.write(",".join(row) + "\n")
            first, last = first + int(row[0]), last + int(row[-1])
    sums = "count(*), sum(pixel0), sum(pixel784)"
    return Workload(path, path, columns, sums, [rows, first, last])


def years(folder: Path, rows: int) -> Workload:
    """Write a workload that has a column for each of 20 years, and these rows once unpivoted."""
    generator, periods = random.Random(4), range(2000, 2020)
    path, clean = folder / "years.csv", folder / "years_clean.csv"
    columns = {"station": "text", "period": "bigint", "value": "numeric"}
    stations, values, weighted = rows // len(periods), Decimal(0), Decimal(0)
    with path.open("w", encoding="ascii") as file, clean.open("w", encoding="ascii") as cleaned:
        print("station", *periods, sep=",", file=file)
        print(*columns, sep=",", file=cleaned)
        for n in range(stations):
            row = [Decimal(generator.randrange(100_000)).scaleb(-2) for _ in periods]
            print(f"station {n}", *row, sep=",", file=file)
            for year, value in zip(periods, row, strict=True):
                cleaned.write(f"station {n},{year},{value}\n")
                values, weighted = values + value, weighted + year * value
    sums = "count(*), sum(value), sum(period * value)"
    return Workload(path, clean, columns, sums, [stations * len(periods), values, weighted])
