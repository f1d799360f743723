"""Time commands against one server, and check what they leave."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from decimal import Decimal
from pathlib import Path

from workloads import Workload

SCHEMA = "tablehaul_benchmark"
TABLE = f"{SCHEMA}.t"


def psql(*statements: str) -> list[str]:
    commands = [f"--command={statement}" for statement in statements]
    url = os.environ["TABLEHAUL_DATABASE_URL"]
    return ["psql", "-XqAt", "--set=ON_ERROR_STOP=1", url, *commands]


def sql(*statements: str) -> str:
    quiet = "set client_min_messages = warning"
    return subprocess.check_output(psql(quiet, *statements), text=True).strip()


def peer(python: Path, name: str, workload: Workload, source: Path | None = None) -> list[str]:
    job = {
        "url": os.environ["TABLEHAUL_DATABASE_URL"],
        "schema": SCHEMA,
        "source": str(source or workload.source),
        "columns": workload.columns,
        "sums": workload.sums,
        **workload.dialect,
    }
    return [str(python), str(Path(__file__).with_name("peers.py")), name, json.dumps(job)]


def check(who: str, workload: Workload, found: str | None = None) -> None:
    found = found or sql(f"select {workload.sums} from {TABLE}")
    if list(map(Decimal, found.split("|"))) != workload.totals:
        sys.exit(f"{who} gave the totals {found} for {workload.name}, not {workload.totals}")


class Results:
    def __init__(self) -> None:
        self._runs: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)

    def measure(self, case: str, who: str, command: list[str]) -> None:
        """Seconds from start to exit, and the peak resident megabytes."""
        sql("checkpoint")
        start = time.perf_counter()
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"{who} failed on {case}")
        megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
        self._runs[case, who].append((seconds, megabytes))
        print(f"{case}, {who}: {seconds:.2f} s, {megabytes:.0f} MB", file=sys.stderr, flush=True)

    def has(self, case: str, who: str) -> bool:
        return (case, who) in self._runs

    def seconds(self, case: str, who: str = "tablehaul") -> float:
        return statistics.median(seconds for seconds, _ in self._runs[case, who])

    def megabytes(self, case: str, who: str = "tablehaul") -> float:
        return max(megabytes for _, megabytes in self._runs[case, who])
