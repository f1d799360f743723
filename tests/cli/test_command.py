"""The command as a shell sees it."""

import os
import pty
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CSV = "id,Unit Price\n1,2.50\n"


def test_the_script_ingests_the_sample_and_says_how_to_query_it(command, db, tmp_path):
    log = tmp_path / "logs" / "run.log"
    done = subprocess.run(
        [sys.executable, ROOT / "flows" / "ingest.py", "--log-file", log],
        env={**os.environ, **command.environment},
        capture_output=True,
        text=True,
        check=True,
    )
    assert "public.sample_orders: loaded, 200 rows, 10 columns" in done.stdout
    assert Path(re.search(r"Parquet: +(.*)", done.stdout)[1]).is_file()
    for text in (done.stderr, log.read_text()):
        assert all(re.match(r"\d{4}-\d\d-\d\d [\d:,]+ INFO ", line) for line in text.splitlines())
        assert "Loaded 200 rows" in text
    query = re.search(r"tablehaul sql '(.*)'", done.stdout)[1]
    assert "(5 rows)" in command("sql", query).stdout


def test_json_is_all_that_is_printed(command, db, write, tmp_path):
    options = ["--parquet", tmp_path / "out", "--log-level", "error", "--null", "-999"]
    report = command.json("ingest", write(CSV + "2,-999\n", "prices.csv"), *options)
    (table,) = report["tables"]
    assert table == table | {
        "source": "prices.csv",
        "table": "public.prices",
        "status": "loaded",
        "rows": 2,
        "rejected": 0,
        "dropped": 0,
        "parquet": str(tmp_path / "out" / "prices.parquet"),
    }
    assert table["columns"][1] == {
        "name": "unit_price",
        "source_name": "Unit Price",
        "type": "numeric",
        "spelling": "decimal point",
        "unit": "",
        "missing": {"-999": 1},
        "nulls": 1,
        "flags": None,
        "range": ["2.50", "2.50"],
        "lengths": None,
    }
    assert report["warnings"] == []


def test_a_terminal_gets_bars_and_no_control_codes_from_the_file(command, db, write):
    path = write("\x1b]0;x\x07[red]title\n" + CSV, "[b]prices.csv")
    ours, theirs = pty.openpty()
    environment = {**os.environ, **command.environment, "TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen(
        [command.program, "ingest", path], stdout=theirs, stderr=theirs, env=environment
    ) as process:
        os.close(theirs)
        screen = b""
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):  # noqa: PTH123
            while block := terminal.read(4096):
                screen += block
    assert process.returncode == 0
    assert re.search("Loading \\[b]prices.csv.*━", screen.decode())
    assert b"INFO" not in screen
    assert b"\x1b]0;x" not in screen
    assert rb"\x1b]0;x\x07[red]title" in screen


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--no-such"], "--no-such"),
        (["--workers", "0"], "--workers"),
        (["--chunk-size", "lots"], "--chunk-size"),
        (["--encoding", "klingon"], "--encoding"),
        (["--type", "a=money"], "COLUMN=TYPE"),
        (["--table", "x" * 64], "63 bytes"),
        (["--workers", "http://127.0.0.1/?sig=s3cret"], "127.0.0.1"),
    ],
)
def test_wrong_usage_exits_with_2(command, arguments, message):
    done = command("ingest", *arguments, status=2)
    assert message in done.stderr
    assert "s3cret" not in done.stderr


def test_a_failure_is_told_once_and_verbose_adds_the_traceback(command, db, write):
    done = command("ingest", write(""), status=1)
    assert (done.stdout, done.stderr.count("t.csv is empty")) == ("", 1)
    assert "Traceback" in command("ingest", write(""), "--verbose", status=1).stderr


def test_an_ordinary_role_can_load_and_a_wrong_password_is_final(command, cluster, db, write):
    name = db.one("select current_database()")
    rules = Path(re.search("host=([^&]*)", cluster.url)[1]) / "pg_hba.conf"
    rules.write_text(f"local all ada scram-sha-256\n{rules.read_text()}")
    cluster(f"create role ada login password 'r1ght'; alter database {name} owner to ada")
    db("alter schema public owner to ada")
    cluster("select pg_reload_conf()")

    def url(password):
        return {"TABLEHAUL_DATABASE_URL": db.url.replace("//tablehaul@", f"//ada:{password}@")}

    command("ingest", write(CSV), **url("r1ght"))
    done = command("ingest", write(CSV + "2,3\n"), "--verbose", status=1, **url("wr0ng"))
    assert 'password authentication failed for user "ada"' in done.stderr
    assert "No table was changed. Check the user and password" in done.stderr
    assert "wr0ng" not in done.stderr
    assert "Trying again" not in done.stderr
    assert db.one("select count(*) from t") == 1


@pytest.mark.parametrize("password", ["a@s3cret", "a/s3cret", "12/s3cret", "a%s3cret"])
def test_a_password_that_breaks_the_url_is_not_shown(command, password):
    url = f"postgresql://ada:{password}@127.0.0.1:1/x"
    done = command("sql", "select 1", status=2, TABLEHAUL_DATABASE_URL=url)
    assert "percent-encode" in done.stderr
    assert "s3cret" not in done.stderr


def test_sql_and_url(command, db):
    assert command("url").stdout == f"{db.url}\n"
    assert (
        command("sql", "create table t as select 1.50 n, '%' || chr(27) s").stdout == "SELECT 1\n"
    )
    assert command("sql", "table t").stdout == "n    | s\n-----+------\n1.50 | %\\x1b\n(1 row)\n"
    assert command("sql", "select generate_series(1, 2500)").stdout.endswith("2500\n(2,500 rows)\n")
    assert '"nothing" does not exist' in command("sql", "table nothing", status=1).stderr


def test_a_prefect_server_that_refuses_is_explained(command, db):
    done = command("ingest", status=1, PREFECT_API_AUTH_STRING="wrong:login")
    assert "refused the login" in done.stderr


def test_ctrl_c_leaves_the_table(command, db, write):
    path = write(CSV)
    command("ingest", path)
    write(CSV + "2,3\n" * 50_000)
    with command.start("ingest", path, "--chunk-size", "8") as process:
        while len(db.tables()) < 2:
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=60)
    assert (process.returncode, "Traceback" in errors) == (130, False)
    assert db.one("select count(*) from t") == 1
    assert "public.t: interrupted" in command("runs").stdout


def test_a_log_has_a_line_for_each_step_that_matters(command, db, write):
    folder = [write(CSV, f"set/t{n}.csv") for n in range(3)].pop().parent
    lines = command("ingest", folder).stderr.splitlines()
    steps = [line.split()[3] for line in lines if "Compiled" not in line]
    assert steps == ["Loaded"] * 3 + ["Wrote"] * 3


def test_a_users_prefect_profile_is_honoured(command, db, api, tmp_path, write, monkeypatch):
    settings = "".join(f'{name} = "{value}"\n' for name, value in command.environment.items())
    write(f'active = "mine"\n[profiles.mine]\n{settings}', ".prefect/profiles.toml")
    monkeypatch.delenv("PREFECT_HOME")
    command.environment = {"HOME": str(tmp_path)}
    command("ingest")
    assert api.get(f"/flow_runs/{db.one('select flow_run_id from _tablehaul.loads')}").is_success


def test_status_does_not_import_prefect(db):
    script = "import sys, tablehaul.cli as c; assert not c.main(['status']); print(*sys.modules)"
    assert b"prefect" not in subprocess.check_output([sys.executable, "-c", script]).split()


def test_a_small_csv_imports_nothing_heavy_that_it_does_not_need(command, db, write):
    heavy = {
        *("chardet", "dask", "duckdb", "fastapi", "fastparquet", "kaggle", "pandas", "paramiko"),
        *("prefect.server", "py7zr", "pyarrow.dataset", "pyreadstat", "requests", "shapefile"),
        *("tablehaul.fetch.remote", "tablehaul.fetch.sites.dataset_pages", "tablehaul.fetch.web"),
    }
    script = "import sys, tablehaul.cli as c; assert not c.main(); print(*sys.modules)"
    path = write("id,day,price\n1,2024-01-31,1.50\n2,2024-02-01,2.25\n", "small.csv")
    imported = subprocess.check_output(
        [sys.executable, "-c", script, "ingest", path, "--null=?", "--log-level=error"],
        env={**os.environ, **command.environment},
        text=True,
    )
    assert not heavy.intersection(imported.split())


def test_a_workers_run_is_set_up_as_the_command_is():
    script = "import gc, tablehaul.flows; print(gc.get_threshold()[0])"

    def threshold(entrypoint):
        environment = {**os.environ, "PREFECT__FLOW_ENTRYPOINT": entrypoint}
        return int(subprocess.check_output([sys.executable, "-c", script], env=environment))

    assert threshold("tablehaul.flows.ingest.ingest") > threshold("mine.py:nightly")


@pytest.mark.parametrize("package", ["flows", "tasks", "deployments"])
def test_telemetry_is_off_before_prefect_is_imported(package):
    names = ("DO_NOT_TRACK", "PREFECT_SERVER_ANALYTICS_ENABLED")
    script = f"import os, sys, tablehaul.{package}; print(*map(os.getenv, {names}))"
    done = subprocess.run(
        [sys.executable, "-c", f"{script}; sys.exit('prefect' in sys.modules)"],
        env={name: value for name, value in os.environ.items() if name not in names},
        capture_output=True,
        check=True,
    )
    assert done.stdout == b"1 false\n"


def test_every_warning_in_json_is_text(command, db, write, tmp_path):
    path = write("day,class\n" + "".join(f"04/01/2021,{'ab'[n // 20]}\n" for n in range(40)))
    (warning,) = command.json("inspect", path)["warnings"]
    assert warning.endswith("pass --date-order dmy or --date-order mdy.")
    report = command.json("ingest", path, "--split-to", tmp_path / "parts", "--head", 20)
    assert report["tables"][0]["split"]["warnings"][0].endswith("with --stratify class.")
