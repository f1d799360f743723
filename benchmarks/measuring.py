"""Timing of commands against one server, and checks of their results."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from decimal import Decimal
from html import unescape
from pathlib import Path
from typing import NamedTuple

from workloads import Workload

SCHEMA = "tablehaul_benchmark"
TABLE = f"{SCHEMA}.t"
_CARD = re.compile(
    r"<h2>(\w+) .*<dt>Nulls</dt><dd>0</dd><dt>Distinct</dt><dd>([\d,]+)</dd>"
    r"<dt>Range</dt><dd>(.*) <small>to</small> (.*?)</dd></dl>(.*)"
)


class Run(NamedTuple):
    seconds: float
    megabytes: float
    """The peak resident memory, which is never reported below this process's."""


def psql_command(*statements: str) -> list[str]:
    commands = [f"--command={statement}" for statement in statements]
    url = os.environ["TABLEHAUL_DATABASE_URL"]
    return ["psql", "-XqAt", "--set=ON_ERROR_STOP=1", url, *commands]


def run_sql(*statements: str) -> str:
    """Run the statements with psql in the benchmark's schema, and return their output."""
    settings = f"set client_min_messages = warning; set search_path = {SCHEMA}"
    return subprocess.check_output(psql_command(settings, *statements), text=True).strip()


def peer_command(
    python: Path, name: str, workload: Workload, source: Path | None = None
) -> list[str]:
    """Return the command line that runs the function `name` of peers.py on a workload."""
    job = {
        "url": os.environ["TABLEHAUL_DATABASE_URL"],
        "schema": SCHEMA,
        "source": str(source or workload.source),
        "columns": workload.columns,
        "sums": workload.sums,
        **workload.dialect,
    }
    return [str(python), str(Path(__file__).with_name("peers.py")), name, json.dumps(job)]


def measure(command: Sequence[str]) -> Run:
    """Time a command from start to exit, after a checkpoint."""
    run_sql("checkpoint")
    start = time.perf_counter()
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"The command ended with the status {process.returncode}.")
    return Run(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)


def check_totals(workload: Workload, found: str | None = None) -> None:
    """Exit unless the totals are the workload's. Unless `found` is given, the table is queried."""
    found = found or run_sql(f"select {workload.sums} from {workload.relation}")
    if [Decimal(total or "NaN") for total in found.split("|")] != workload.totals:
        sys.exit(f"The totals are {found.strip()}, not {workload.totals}.")


def check_profile(workload: Workload, page: str) -> None:
    """Exit unless the page has the workload's figures, and each column's bars have every row."""
    found = {
        name: (
            int(distinct.replace(",", "")),
            unescape(least),
            unescape(greatest),
            sum(int(count.replace(",", "")) for count in re.findall(r"<td>([\d,]+)", bars)),
        )
        for name, distinct, least, greatest, bars in _CARD.findall(page)
    }
    expected = {name: (*facts, workload.totals[0]) for name, facts in workload.profile.items()}
    if not found or found != expected:
        sys.exit(f"The profile has {found}, not {expected}.")
