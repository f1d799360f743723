"""Run tablehaul and its peers in turn on one server, and print medians, ratios and peak memory.

It needs TABLEHAUL_DATABASE_URL and PREFECT_API_URL. `make bench` provides scratch servers.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import workloads
from figures import FLOOR, PEERS, PSQL, chart, peer_table, target_table
from measuring import SCHEMA, TABLE, Results, check_totals, peer_command, psql_command, run_sql
from workloads import Workload

# Autovacuum is off, so that no contender shares the processors with the vacuuming of another's
# rows.
_NO_AUTOVACUUM = "set (autovacuum_enabled = off)"
_EMPTY_FLOW = "from prefect import flow\nflow(lambda: None, name='empty')()"
_PACK_7Z = """import py7zr, sys
with py7zr.SevenZipFile(sys.argv[1], "w", filters=[{"id": py7zr.FILTER_LZMA2, "preset": 0}]) as out:
    out.write(sys.argv[2], "sales.csv")"""


class Comparison:
    """A Comparison times tablehaul and its peers, checks what each wrote, and keeps the results."""

    def __init__(self, folder: Path, python: Path) -> None:
        self.results = Results()
        self._folder = folder
        self._python = python

    def _reset(self, definition: Workload | None = None) -> None:
        """Drop the table and start with an empty cache.

        With a `definition`, create an empty table that has the workload's types.
        """
        run_sql(f"drop schema if exists {SCHEMA} cascade", f"create schema {SCHEMA}")
        if definition:
            columns = ", ".join(f"{name} {kind}" for name, kind in definition.columns.items())
            run_sql(f"create table {TABLE} ({columns})", f"alter table {TABLE} {_NO_AUTOVACUUM}")
        shutil.rmtree(self._folder / "home", ignore_errors=True)
        # Each home gets a new path, because Prefect's cache keys include it.
        (self._folder / "home").mkdir()
        os.environ["TABLEHAUL_HOME"] = tempfile.mkdtemp(dir=self._folder / "home")

    def ingest(self, case: str, workload: Workload, *arguments: str, reset: bool = True) -> None:
        """Time `tablehaul ingest` on a workload, by default without writing Parquet."""
        if reset:
            self._reset()
        command = ["tablehaul", "ingest", str(workload.source), f"--schema={SCHEMA}", "--table=t"]
        command += ["--log-level=error", *(arguments or ["--no-parquet"])]
        self.results.measure(case, "tablehaul", command)
        run_sql(f"alter table {TABLE} {_NO_AUTOVACUUM}")
        check_totals("tablehaul", workload)

    def copy(self, workload: Workload) -> None:
        """Time psql's COPY of the workload's clean file into a table that is made beforehand."""
        self._reset(workload)
        command = psql_command(f"\\copy {TABLE} from '{workload.clean}' csv header")
        self.results.measure(workload.name, PSQL, command)
        check_totals(PSQL, workload)

    def peers(self, workload: Workload) -> None:
        """Time the server's floor, which is two parallel binary COPYs, and then each peer.

        The floor's two halves are dumped from the table, which must already have the workload's
        rows.
        """
        halves = [self._folder / f"half_{n}" for n in range(2)]
        for n, half in enumerate(halves):
            rows = f"select * from {TABLE} where (ctid::text::point)[0]::int % 2 = {n}"
            run_sql(f"\\copy ({rows}) to '{half}' binary")
        self._reset(workload)
        streams = [
            shlex.join(psql_command(f"\\copy {TABLE} from '{half}' binary")) for half in halves
        ]
        self.results.measure(workload.name, FLOOR, ["sh", "-c", " & ".join([*streams, "wait"])])
        check_totals(FLOOR, workload)
        for contender, function in PEERS.items():
            self._reset()
            self.results.measure(
                workload.name, contender, peer_command(self._python, function, workload)
            )
            check_totals(contender, workload)

    def export(self, case: str, workload: Workload) -> None:
        """Time `tablehaul export` of the table to Parquet."""
        file = self._folder / "out.parquet"
        command = ["tablehaul", "export", TABLE, f"--to={file}", "--log-level=error"]
        self.results.measure(case, "tablehaul", command)
        self._check_parquet("tablehaul", workload, file)

    def duckdb_export(self, workload: Workload) -> None:
        """Time DuckDB's export to Parquet.

        DuckDB reads a numeric exactly only if its scale is declared, so it exports a copy of the
        table that declares one.
        """
        casts = [
            f"{name}::numeric(18,2)" if kind == "numeric" else name
            for name, kind in workload.columns.items()
        ]
        declared, file = f"{SCHEMA}.declared", self._folder / "out.parquet"
        run_sql(f"create table {declared} as select {', '.join(casts)} from {TABLE}")
        run_sql(f"vacuum analyze {declared}")
        self.results.measure(
            "export", "DuckDB", peer_command(self._python, "duckdb_export", workload, file)
        )
        self._check_parquet("DuckDB", workload, file)

    def _check_parquet(self, contender: str, workload: Workload, file: Path) -> None:
        """Check a Parquet file's totals, and delete it."""
        command = peer_command(self._python, "parquet_sums", workload, file)
        check_totals(contender, workload, subprocess.check_output(command, text=True))
        file.unlink()

    def round(self, loads: list[Workload], tiny: Workload, *, with_peers: bool) -> None:
        """Time each workload and the exports once. The last of `loads` must be the sales."""
        command = [sys.executable, "-c", _EMPTY_FLOW]
        self.results.measure(
            "empty flow", "Prefect", ["env", "PREFECT_LOGGING_LEVEL=ERROR", *command]
        )
        self.ingest("100 rows", tiny)
        self.export("export of 100 rows", tiny)
        for workload in loads:
            self.copy(workload)
            if with_peers:
                self.peers(workload)
            self.ingest(workload.name, workload)
        sales = loads[-1]
        self.ingest("unchanged", sales, reset=False)
        self.export("export", sales)
        self.results.measure("export", PSQL, psql_command(f"\\copy {TABLE} to '{os.devnull}' csv"))
        if with_peers:
            self.duckdb_export(sales)

    def modes(self, sales: Workload, packed: Path) -> None:
        """Time a load from 7z to Parquet, a replace and a merge.

        The merge finds all of its rows in the table, and one in ten of them changed.
        """
        self.ingest("7z to Parquet", replace(sales, source=packed), f"--parquet={self._folder}/")
        self._check_parquet("tablehaul", sales, self._folder / "t.parquet")
        self.ingest("replace", sales, "--no-parquet", "--mode=replace", reset=False)
        run_sql(f"update {TABLE} set units_sold = 0 where order_id % 10 = 0")
        merge = ("--no-parquet", "--mode=merge", "--key=order_id")
        self.ingest("merge", sales, *merge, reset=False)


def main() -> None:
    """Generate the workloads, run the comparison, and print the tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", type=Path, help="the Python of an environment with peers.txt")
    parser.add_argument("--rows", type=int, default=5_000_000, help="of sales; the rest go by it")
    parser.add_argument("--runs", type=int, default=3, help="of tablehaul and psql")
    parser.add_argument("--slow-runs", type=int, default=1, help="of the peers, modes and 10x rows")
    parser.add_argument("--chart", type=Path, help="where to write an SVG chart")
    options = parser.parse_args()
    rows = options.rows
    with tempfile.TemporaryDirectory(prefix="tablehaul-bench-") as scratch:
        folder = Path(scratch)
        sales, tiny = workloads.sales(folder, rows), workloads.sales(folder, 100)
        packed = folder / "sales.7z"
        with subprocess.Popen([sys.executable, "-c", _PACK_7Z, packed, sales.source]):
            loads = [
                workloads.text(folder, rows // 10),
                workloads.european(folder, rows * 2 // 5),
                workloads.wide(folder, rows // 125),
                workloads.small_files(folder, rows // 20),
                sales,
            ]
        comparison = Comparison(folder, options.peers.absolute())
        comparison.ingest("warm-up", tiny)
        for run in range(options.runs):
            comparison.round(loads, tiny, with_peers=run < options.slow_runs)
        for _ in range(options.slow_runs):
            comparison.modes(sales, packed)
            comparison.ingest("ten times", workloads.repeated(sales, 10))
        print(peer_table(comparison.results, [*loads[-1:], *loads[:-1]]))
        print(f"\n{target_table(comparison.results)}")
        if options.chart:
            options.chart.write_text(chart(comparison.results, rows), encoding="utf-8")


if __name__ == "__main__":
    main()
