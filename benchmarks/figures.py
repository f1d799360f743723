"""This module formats the benchmark's results as Markdown tables and an SVG chart."""

from measuring import Results
from workloads import Workload

PSQL = "psql \\copy"
FLOOR = "the server's floor"
PEERS = {
    "DuckDB, defaults": "duckdb_defaults",
    "DuckDB, whole-file types, exact": "duckdb_exact",
    "dlt, Arrow and ADBC": "dlt_arrow",
    "pandas to_sql, by COPY": "pandas_to_sql",
}
_CONTENDERS = ("tablehaul", PSQL, FLOOR, *PEERS)


def _markdown_table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def peer_table(results: Results, loads: list[Workload]) -> str:
    """Return the table of each contender's time, ratio to psql and peak memory, by workload."""

    def cell(case: str, contender: str) -> str:
        seconds = results.seconds(case, contender)
        text = f"{seconds:.1f} s, {seconds / results.seconds(case, PSQL):.2f}×"
        # A child's peak is never reported below its parent's size, which is more than psql's.
        if contender in (PSQL, FLOOR):
            return text
        return f"{text}, {results.megabytes(case, contender):,.0f} MB"

    header = [
        f"{load.name}: {load.totals[0]:,} rows, {load.source.stat().st_size / 1e6:.0f} MB"
        for load in loads
    ]
    present = [contender for contender in _CONTENDERS if results.has("sales", contender)]
    return _markdown_table(
        ["", *header],
        [[contender, *(cell(w.name, contender) for w in loads)] for contender in present],
    )


def target_table(results: Results) -> str:
    """Return the table that compares tablehaul's results with its targets.

    A "net" time is the time less that of the same command on 100 rows.
    """
    seconds, megabytes = results.seconds, results.megabytes
    start, empty = seconds("100 rows"), seconds("empty flow", "Prefect")
    export = seconds("export") - seconds("export of 100 rows")
    rows: list[list[str]] = []

    def add(
        what: str, value: float, base: float, against: str, target: float | None = None
    ) -> None:
        verdict = f"{target}×, {'met' if value / base <= target else 'missed'}" if target else ""
        unit = "{:.0f} MB" if "memory" in what else "{:.1f} s"
        ratio = f"{value / base:.2f}× {against}"
        rows.append([what, unit.format(value), ratio, verdict])

    add("sales", seconds("sales"), seconds("sales", PSQL), "psql", 1.0)
    for case, target in (("sales", 0.65), ("text", 1.0), ("cp1252", 1.0), ("785 columns", 1.0)):
        add(f"{case}, net", seconds(case) - start, seconds(case, PSQL), "psql", target)
    add("export, net", export, seconds("export", PSQL), "psql", 1.4)
    add("100 rows", start, empty, "an empty flow", 1.5)
    add("sales, unchanged", seconds("unchanged"), empty, "an empty flow", 1.5)
    add("sales, peak memory", megabytes("sales"), 600, "600 MB", 1.0)
    add("export, peak memory", megabytes("export"), 600, "600 MB", 1.0)
    if results.has("export", "DuckDB"):
        add("export, net", export, seconds("export", "DuckDB"), "DuckDB", 1.0)
        add(
            "ten times the sales, peak memory",
            megabytes("ten times"),
            megabytes("sales"),
            "sales",
            1.2,
        )
        add(
            "ten times the sales, net",
            seconds("ten times") - start,
            10 * (seconds("sales") - start),
            "sales, by the row",
            1.2,
        )
        for case in ("replace", "merge", "7z to Parquet"):
            add(f"sales, {case}", seconds(case), seconds("sales", PSQL), "psql")
        add("sales, 7z to Parquet, peak memory", megabytes("7z to Parquet"), 600, "600 MB", 1.0)
    return _markdown_table(["", "measured", "ratio", "target"], rows)


def chart(results: Results, rows: int) -> str:
    """Return an SVG bar chart of each contender's time on the sales workload."""
    times = sorted((results.seconds("sales", w), w) for w in _CONTENDERS if results.has("sales", w))
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{50 + 28 * len(times)}"'
        ' font-family="sans-serif" font-size="14">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="10" y="24" font-weight="bold">Seconds to load {rows:,} sales rows</text>',
    ]
    for index, (seconds, contender) in enumerate(times):
        top, width = 40 + 28 * index, round(410 * seconds / times[-1][0])
        colour = "#1f6feb" if contender == "tablehaul" else "#9aa4af"
        lines += [
            f'<text x="242" y="{top + 15}" text-anchor="end">{contender}</text>',
            f'<rect x="250" y="{top}" width="{width}" height="20" fill="{colour}"/>',
            f'<text x="{258 + width}" y="{top + 15}">{seconds:.1f}</text>',
        ]
    return "\n".join([*lines, "</svg>\n"])
