"""Time `tablehaul ingest` beside `psql \\copy`, on one server, and check every result's totals.

It needs TABLEHAUL_DATABASE_URL and PREFECT_API_URL. `make bench` provides scratch servers.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sales import COLUMNS, write_sales

SCHEMA = "tablehaul_benchmark"
TABLE = f"{SCHEMA}.sales"
DEFINITION = ", ".join(f"{name.lower().replace(' ', '_')} {t}" for name, t in COLUMNS.items())
TOTALS = (
    "select count(*), sum(units_sold), sum(total_profit), sum(order_date - date '2010-01-01')"
    f" from {TABLE}"
)


def sql(url: str, *statements: str) -> str:
    commands = [f"--command={statement}" for statement in statements]
    return subprocess.check_output(["psql", "-XqAt", url, *commands], text=True).strip()


def timed(command: list[str], source: Path) -> tuple[float, float]:
    """Seconds from start to exit, and the peak resident megabytes."""
    with source.open("rb") as file:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdin=file, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{command[0]} failed")
    return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def compare(url: str, source: Path, runs: int) -> None:
    totals = json.loads(Path(f"{source}.json").read_text(encoding="ascii"))
    expected = "|".join(map(str, totals.values()))
    ingest = ["tablehaul", "ingest", f"--schema={SCHEMA}", "--no-parquet", "--log-level=error"]
    timed(ingest, source)  # The sample: compiles bytecode, and makes the ledger and the schema.
    contenders = {
        "psql \\copy": ["psql", "-Xq", url, "-c", f"\\copy {TABLE} from pstdin csv header"],
        "tablehaul": [*ingest, str(source), "--table=sales"],
    }
    results: dict[str, list[tuple[float, float]]] = {name: [] for name in contenders}
    for _ in range(runs):
        for name, command in contenders.items():
            sql(url, "set client_min_messages = warning", f"drop table if exists {TABLE}")
            if name != "tablehaul":
                sql(url, f"create table {TABLE} ({DEFINITION})")
            sql(url, "checkpoint")
            with tempfile.TemporaryDirectory() as home:
                os.environ["TABLEHAUL_HOME"] = home  # So that nothing is cached.
                results[name].append(timed(command, source))
            if (found := sql(url, TOTALS)) != expected:
                sys.exit(f"{name} gave the totals {found}, not {expected}")
    print(f"{totals['rows']:,} rows, {source.stat().st_size / 1e6:,.0f} MB, {runs} runs each\n")
    print("| | median seconds | range | ratio | peak MB |\n|---|---|---|---|---|")
    yardstick = statistics.median(seconds for seconds, _ in results["psql \\copy"])
    for name, measured in results.items():
        times, peaks = zip(*measured, strict=True)
        median = statistics.median(times)
        spread = f"{min(times):.1f} to {max(times):.1f}"
        # A child's peak is never reported below this script's own size when it was started.
        peak = f"{max(peaks):.0f}" if name == "tablehaul" else ""
        print(f"| {name} | {median:.1f} | {spread} | {median / yardstick:.2f} | {peak} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--csv", type=Path, help="an existing sales file, with its FILE.json")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="tablehaul-bench-") as scratch:
        source = arguments.csv or Path(scratch, "sales.csv")
        if not arguments.csv:
            write_sales(source, arguments.rows)
        compare(os.environ["TABLEHAUL_DATABASE_URL"], source, arguments.runs)


if __name__ == "__main__":
    main()
