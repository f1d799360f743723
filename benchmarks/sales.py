"""Write a synthetic sales CSV, and its exact totals in FILE.json.

It has 14 columns (five of text, two US dates, two integers, five amounts), CRLF line ends and
about 125 bytes a row.
"""

import json
import random
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

COLUMNS = {
    **dict.fromkeys(("Region", "Country", "Item Type", "Sales Channel", "Order Priority"), "text"),
    "Order Date": "date",
    "Order ID": "bigint",
    "Ship Date": "date",
    "Units Sold": "bigint",
    **dict.fromkeys(
        ("Unit Price", "Unit Cost", "Total Revenue", "Total Cost", "Total Profit"), "numeric"
    ),
}
_PLACES = (
    "Southern and Eastern Africa,Mozambique",
    "Western Europe,Luxembourg",
    "South-Eastern Asia,Philippines",
    "Latin America and the Caribbean,Trinidad and Tobago",
    "Oceania,Fiji",
    "Northern Europe,Iceland",
)
_GOODS = ("Stationery", "Tea", "Garden Tools", "Dairy", "Textiles", "Spare Parts")
_EPOCH = date(2010, 1, 1)


def write_sales(path: Path, rows: int) -> None:
    generator = random.Random(0)
    calendar = [f"{d.month}/{d.day}/{d.year}" for d in (_EPOCH + timedelta(n) for n in range(4060))]
    costs = {name: Decimal(generator.randrange(500, 50_000)).scaleb(-2) for name in _GOODS}
    units_sum = days_sum = 0
    profit_sum = Decimal(0)
    with path.open("w", encoding="ascii", newline="\r\n") as file:
        print(*COLUMNS, sep=",", file=file)
        for _ in range(rows):
            item, units = generator.choice(_GOODS), generator.randint(1, 10_000)
            day = generator.randrange(4000)
            cost = costs[item]
            price = round(cost * Decimal("1.4"), 2)
            fields = (
                *(generator.choice(_PLACES), item, generator.choice(("Online", "Store"))),
                *(generator.choice("ABC"), calendar[day], generator.randrange(10**8, 10**9)),
                *(calendar[day + generator.randrange(60)], units, price, cost),
                *(units * price, units * cost, units * (price - cost)),
            )
            file.write(",".join(map(str, fields)) + "\n")
            units_sum += units
            days_sum += day
            profit_sum += units * (price - cost)
    totals = {
        "rows": rows,
        "sum_units_sold": units_sum,
        "sum_total_profit": str(profit_sum),
        "sum_order_date_days_since_2010": days_sum,
    }
    Path(f"{path}.json").write_text(json.dumps(totals), encoding="ascii")
