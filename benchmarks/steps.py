"""The kinds of job. Each prepares the database, times one command, and checks its result."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from files import Files, Recipe
from measuring import (
    SCHEMA,
    TABLE,
    Run,
    check_profile,
    check_totals,
    measure,
    peer_command,
    psql_command,
    run_sql,
)
from workloads import Workload

NO_PARQUET = "--no-parquet"
_QUIET = "--log-level=error"
_OID = "select 't'::regclass::oid"
_UPDATED = "select updated from _tablehaul.loads order by id desc limit 1"
# No contender is to share the processors with the vacuuming of another's rows.
_NO_AUTOVACUUM = "alter table t set (autovacuum_enabled = off)"
_EMPTY_FLOW = "from prefect import flow\nflow(lambda: None, name='empty')()"


class Steps:
    """Timed commands on the table `t`. A new table comes with an empty schema and home."""

    def __init__(self, files: Files, peers_python: Path) -> None:
        self._files = files
        self._python = peers_python
        self._homes = files.folder / "homes"

    def _reset(self, definition: Workload | None = None) -> None:
        """Empty the schema and the home. With a `definition`, create a table of its types."""
        run_sql(f"drop schema if exists {SCHEMA} cascade", f"create schema {SCHEMA}")
        if definition:
            columns = ", ".join(f"{name} {kind}" for name, kind in definition.columns.items())
            run_sql(f"create table t ({columns})", _NO_AUTOVACUUM)
        shutil.rmtree(self._homes, ignore_errors=True)
        self._homes.mkdir()
        # Each home gets a new path, because Prefect's cache keys include it.
        self._home = Path(tempfile.mkdtemp(dir=self._homes))
        os.environ["TABLEHAUL_HOME"] = str(self._home)

    def _check_files(self, workload: Workload, pattern: Path) -> None:
        command = peer_command(self._python, "file_sums", workload, pattern)
        check_totals(workload, subprocess.check_output(command, text=True))

    def _check_load(self, workload: Workload, *, with_parquet: bool) -> None:
        check_totals(workload)
        if with_parquet:
            self._check_files(workload, self._home / "parquet/*/*/t.parquet")

    def empty_flow(self) -> Run:
        return measure(["env", "PREFECT_LOGGING_LEVEL=ERROR", sys.executable, "-c", _EMPTY_FLOW])

    def load(self, recipe: Recipe, *options: str, by_url: bool = False) -> Run:
        """Time `tablehaul ingest` into a new table."""
        self._reset()
        return self.reload(recipe, *options, by_url=by_url)

    def reload(self, recipe: Recipe, *options: str, by_url: bool = False) -> Run:
        """Time `tablehaul ingest` into the table as it is."""
        workload = self._files[recipe]
        source = f"{self._files.url}/{workload.source.name}" if by_url else str(workload.source)
        target = [f"--schema={SCHEMA}", "--table=t"]
        run = measure(["tablehaul", "ingest", source, *target, _QUIET, *options])
        run_sql(_NO_AUTOVACUUM)
        self._check_load(workload, with_parquet=NO_PARQUET not in options)
        return run

    def replace(self, recipe: Recipe, *, under_view: bool = False) -> Run:
        """Time a replace, which must swap its staging in unless the table has a view."""
        if under_view:
            run_sql("create view v as select * from t")
        oid = run_sql(_OID)
        run = self.reload(recipe, "--mode=replace", NO_PARQUET)
        if (run_sql(_OID) == oid) != under_view:
            sys.exit("The replace was not published in the way that its row says.")
        return run

    def merge(self, recipe: Recipe) -> Run:
        """Time a merge that finds every key, in a table with the gaps that earlier merges leave."""
        for _ in range(3):
            run_sql("update t set units_sold = -1 where order_id % 10 = 0", "vacuum t")
        run_sql("alter table t add primary key (order_id)")
        run = self.reload(recipe, "--mode=merge", "--key=order_id", "--force", NO_PARQUET)
        if int(run_sql(_UPDATED)) != (self._files[recipe].totals[0] + 9) // 10:
            sys.exit("The merge has not changed one row in ten.")
        return run

    def history(self, first: Recipe, second: Recipe) -> Run:
        """Time the second snapshot of a new history."""
        options = ("--mode=history", "--key=order_id", NO_PARQUET)
        self.load(first, *options)
        return self.reload(second, *options)

    def rollback(self, first: Recipe, second: Recipe) -> Run:
        """Time the rollback of a new table's replace, with its Parquet file."""
        self.load(first)
        self.reload(second, "--mode=replace")
        run = measure(["tablehaul", "rollback", TABLE, "--yes"])
        self._check_load(self._files[first], with_parquet=True)
        return run

    def export(self, recipe: Recipe, suffix: str) -> Run:
        file = self._home / f"export.{suffix}"
        run = measure(["tablehaul", "export", TABLE, f"--to={file}", _QUIET])
        self._check_files(self._files[recipe], file)
        return run

    def split(self, recipe: Recipe) -> Run:
        run = measure(["tablehaul", "split", TABLE, f"--to={self._home / 'parts'}", _QUIET])
        self._check_files(self._files[recipe], self._home / "parts/*.csv")
        return run

    def profile(self, recipe: Recipe) -> Run:
        page = self._home / "profile.html"
        run = measure(["tablehaul", "profile", TABLE, f"--to={page}"])
        check_profile(self._files[recipe], page.read_text(encoding="utf-8"))
        return run

    def _copy(self, workload: Workload, script: str) -> Run:
        run = measure(["sh", "-c", script])
        check_totals(workload)
        return run._replace(megabytes=0)  # It is less than this process's.

    def psql_load(self, recipe: Recipe) -> Run:
        """Time psql's COPY of the clean file into a new table that is made beforehand."""
        self._reset(workload := self._files[recipe])
        return self._copy(workload, _copy_from(workload.clean))

    def unpack_and_copy(self, recipe: Recipe) -> Run:
        """Time `7z x` and then psql's COPY into a new table."""
        self._reset(workload := self._files[recipe])
        unpack = shlex.join(["7z", "x", f"-o{self._home}", str(workload.source)])
        return self._copy(workload, f"{unpack} && {_copy_from(self._home / workload.clean.name)}")

    def psql_export(self) -> Run:
        return measure(psql_command(f"\\copy {TABLE} to '{os.devnull}' csv"))

    def peer_load(self, recipe: Recipe, function: str) -> Run:
        """Time a function of peers.py, which loads a new table."""
        self._reset()
        run = measure(peer_command(self._python, function, workload := self._files[recipe]))
        check_totals(workload)
        return run

    def duckdb_export(self, recipe: Recipe) -> Run:
        """Time DuckDB's export to Parquet.

        DuckDB reads a numeric exactly only if its scale is declared, so it exports a copy of the
        table that declares one.
        """
        workload, file = self._files[recipe], self._home / "duckdb.parquet"
        casts = [
            f"{n}::numeric(18,2)" if k == "numeric" else n for n, k in workload.columns.items()
        ]
        run_sql(f"create table declared as select {', '.join(casts)} from t")
        run_sql("vacuum analyze declared")
        run = measure(peer_command(self._python, "duckdb_export", workload, file))
        run_sql("drop table declared")
        self._check_files(workload, file)
        return run


def _copy_from(file: Path) -> str:
    return shlex.join(psql_command(f"\\copy {TABLE} from '{file}' csv header"))
