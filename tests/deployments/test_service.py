"""`tablehaul up`, and runs through its server, worker and deployments."""

import json
import os
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import httpx
import psutil
import psycopg2
import pytest
import yaml
from commands import Command
from conftest import Postgres
from prefect_api import Api, eventually, free_ports
from web_server import Answer, Handler, WebServer

from tablehaul.errors import UsageError
from tablehaul.fetch.address import check_url

ROOT = Path(__file__).parents[2]
CSV = b"id,city\n1,Bern\n2,Chur\n"
STALLED = Answer(CSV, stall=True)


def printed(output):
    return dict(re.findall(r"(?m)^([A-Z][\w ]+): +(.*)$", output))


@contextmanager
def a_home(folder):
    command = Command({"TABLEHAUL_HOME": str(folder), "PREFECT_HOME": str(folder / "prefect")})
    try:
        yield command
    finally:
        command("down")


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    home = tmp_path_factory.mktemp("a service")
    with a_home(home) as command:
        first_link = command.json("ingest", "--table", "before_up")["run_url"]
        socket_url = command("url").stdout.strip()
        port, database_port = free_ports(2)
        file = tmp_path_factory.mktemp("repository") / "feeds.yaml"
        file.write_text("- name: sample\n  source: tablehaul:sample\n")
        command.environment["FEED_TOKEN"] = "s3cret"
        ports = ["--port", port, "--database-port", database_port]
        output = command("up", *ports, "--datasets", file).stdout
        lines = printed(output)
        with Api(f"{lines['Prefect UI']}/api", lines["Login"]) as api:
            yield SimpleNamespace(
                home=home,
                command=command,
                output=output,
                first_link=first_link,
                lines=lines,
                api=api,
                db=Postgres(lines["Database"]),
                socket_url=socket_url,
                ports={port, database_port},
            )


@pytest.fixture
def listing(service):
    """Add text to the service's datasets.yaml, in place of what was last added."""
    file = Path(service.lines["Datasets"])
    earlier = file.read_text()
    yield lambda text: file.write_text(earlier + text)
    file.write_text(earlier)


def processes_of(home):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("TABLEHAUL_HOME") == str(home):
                found.append(process)
    postmaster = psutil.Process(int((home / "postgres/data/postmaster.pid").read_text().split()[0]))
    return [*found, postmaster, *postmaster.children()]


def count_runs(processes):
    """The others may end at any moment."""
    runs = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            runs += "prefect.engine" in process.cmdline()
    return runs


def pids(service):
    return json.loads((service.home / "service" / "service.json").read_text())["pids"]


def test_all_listens_on_loopback_and_needs_a_password(service):
    listening = set()
    for process in processes_of(service.home):
        with suppress(psutil.NoSuchProcess):
            listening |= {c.laddr for c in process.net_connections() if c.status == "LISTEN"}
    assert {address.ip for address in listening} == {"127.0.0.1"}
    assert httpx.get(service.first_link, headers={"Accept": "text/html"}).is_success
    assert service.ports <= {address.port for address in listening}

    ui = service.lines["Prefect UI"]
    assert "<html" in httpx.get(ui, headers={"Accept": "text/html"}, follow_redirects=True).text
    assert httpx.post(f"{ui}/api/flows/filter").status_code == 401
    with pytest.raises(psycopg2.OperationalError, match="password authentication failed"):
        psycopg2.connect(service.db.url, password="guess")
    assert service.db.one("select count(*) from before_up") == 200
    assert Postgres(service.socket_url).one("select count(*) from before_up") == 200


def test_the_manuals_own_flow_reports_to_the_server(service):
    page = (ROOT / "docs" / "reference" / "python.md").read_text(encoding="utf-8")
    script = re.findall(r"(?s)```python\n(.*?)```", page)[-1]
    environment = {**os.environ, **service.command.environment}
    subprocess.run([sys.executable, "-P", "-c", script], env=environment, check=True)
    (nightly,) = service.api.find("flow_runs", flows={"name": {"any_": ["nightly"]}})
    children = {"flow_runs": {"parent_flow_run_id": {"any_": [nightly["id"]]}}}
    assert [run["name"] for run in service.api.find("flow_runs", **children)] == ["orders"]
    assert service.db.one("select count(*) from orders") == 200


def test_twice_is_harmless_and_other_settings_are_refused(service):
    before = pids(service)
    assert service.command("up").stdout == service.output
    assert (len(before), pids(service)) == (3, before)
    assert "with other ports" in service.command("up", "--port", *free_ports(1), status=1).stderr
    done = service.command("up", status=1, TABLEHAUL_DATABASE_URL=service.db.url)
    assert "another TABLEHAUL_DATABASE_URL" in done.stderr


@pytest.mark.parametrize("option", ["--port", "--database-port"])
def test_a_taken_port_is_explained(tmp_path, option):
    with a_home(tmp_path) as command, socket.create_server(("127.0.0.1", 0)) as taken:
        ports = dict(zip(["--port", "--database-port"], free_ports(2), strict=True))
        ports[option] = taken.getsockname()[1]
        done = command("up", *(word for pair in ports.items() for word in pair), status=1)
        assert f"Port {ports[option]} on 127.0.0.1 is taken" in done.stderr
        assert f"another port with {option}." in done.stderr
        assert "not running" in command("down").stdout


def test_local_runs_appear_in_it_from_before_and_after(service):
    done = service.command("ingest", "--table", "after_up")
    assert "Starting" not in done.stderr
    assert f"In the UI: {service.lines['Prefect UI']}/v2/runs/flow-run/" in done.stdout
    overview = service.api.get(f"/artifacts/{service.lines['Overview'].rpartition('/')[2]}").json()
    assert "public.before_up" in overview["data"]
    assert "public.after_up" in overview["data"]
    assert {"before_up", "after_up"} <= {run["name"] for run in service.api.find("flow_runs")}


def test_the_form(service):
    deployment = service.api.deployment("ingest")
    assert str(ROOT) not in str(deployment)
    form = deployment["parameter_openapi_schema"]
    fields = form["properties"]
    assert form["required"] == ["source"]
    assert "default" not in fields["mode"]
    assert "replace" in fields["mode"]["enum"]
    folded, reading = fields["reading"]["anyOf"]
    assert '"null"' not in json.dumps([field.get("anyOf", [{}])[0] for field in fields.values()])
    assert ("date_order" in folded["description"], "merge," in fields["mode"]["description"]) == (
        True,
        True,
    )
    split = service.api.deployment("split")["parameter_openapi_schema"]["properties"]
    assert {"test_size", "stratify"} <= split["splitting"]["anyOf"][0]["properties"].keys()
    assert reading["properties"]["date_order"]["enum"] == ["dmy", "mdy", "ymd"]
    for group in (fields, reading["properties"], fields["limits"]["anyOf"][1]["properties"]):
        assert all(field["description"] for field in group.values())


def test_two_urls_from_the_form_while_fifty_runs_are_created_at_once(service, web):
    api = service.api
    runs = [
        api.trigger("ingest", source=web.serve("/cities.csv", CSV) + "\n", parquet="out/c.parquet"),
        api.trigger(
            "ingest",
            source=web.serve("/2024/days.csv", b"day,n\n01/02/2024,1\n"),
            reading={"date_order": "dmy"},
            limits=None,
        ),
    ]
    eventually(lambda: web.requests)
    later = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2999-01-01T00:00:00Z"}}
    with ThreadPoolExecutor(50) as pool:
        list(pool.map(lambda n: api.trigger("ingest", f"many {n}", later, source="a"), range(50)))
    assert len(api.find("flow_runs", flow_runs={"name": {"like_": "many "}})) == 50
    assert [api.finished(run)["tags"] for run in runs] == [["cities"], ["days"]]
    assert service.db("select city from cities order by id") == [("Bern",), ("Chur",)]
    assert service.db.one("select day::text from days") == "2024-02-01"
    assert (service.home / "out" / "c.parquet").is_file()
    keys = [artifact["key"] for artifact in api.of_run("artifacts", runs[0])]
    assert list(filter(None, keys)) == ["ingest-public-cities"]


def test_a_run_from_the_form_keeps_its_name_hides_its_secret_and_names_fields(service, web):
    api = service.api
    url = web.serve(
        "/doubt.csv", b"day,n\n" + b"01/02/2024,1\n01/02/2024,1\n1,2,3\n" * 5 + b"01/02/2024,1\n"
    ).replace("//", "//a:s3cret@")
    # With one table for both runs, this one would find it unchanged if the other came first.
    run = api.trigger("ingest", run_name="nightly-sales", source=f"{url}?sig=s3cret", table="sales")
    suggested = api.trigger(
        "ingest",
        run_name="red-wine",
        source=f"{web.url}/doubt.csv?month=2",
        limits={"max_rejects": "5"},
    )
    run, suggested = api.finished(run, "FAILED"), api.finished(suggested)
    assert (run["name"], suggested["name"]) == ("nightly-sales", "red-wine")
    assert (run["tags"], suggested["tags"]) == (["sales"], ["doubt"])
    assert "[max_rejects = 5, under limits]" in run["state"]["message"]
    assert "[date_order = dmy, under reading]" in api.of_run("artifacts", suggested)[0]["data"]
    assert suggested["parameters"]["source"].endswith("?month=2")
    logs = api.logged(run, "Flow run encountered")
    assert "s3cret" not in f"{run} {logs}"
    assert ("Traceback" in logs, "--max-rejects" in logs) == (False, False)
    assert "unexpected exception" not in logs
    with pytest.raises(UsageError, match="whole address"):
        check_url(run["parameters"]["source"])


def test_export_and_split_are_deployed(service):
    runs = [
        service.api.trigger("export", table="before_up", to="out/all.csv"),
        service.api.trigger("split", table="before_up", to="out", splitting={"test_size": 0.5}),
    ]
    assert [service.api.finished(run)["tags"] for run in runs] == [["before_up"]] * 2
    files = [service.home / "out" / name for name in ("all.csv", "test.csv")]
    assert [len(file.read_text().splitlines()) for file in files] == [201, 101]


def test_a_503_is_retried_and_a_rerun_is_cached(service, web):
    url = web.serve("/busy.csv", Answer(status=503), Answer(CSV, headers={"ETag": '"1"'}))

    def tasks(count):
        run = service.api.finished(service.api.trigger("ingest", source=url))
        return {t["name"].rpartition("-")[0]: t for t in service.api.ended_tasks(run, count)}

    first, second = tasks(9), tasks(6)
    assert first["download"]["run_count"] == 2
    assert [first[name]["state_name"] for name in ("unzip", "parse_headers")] == ["Completed"] * 2
    assert [second[name]["state_name"] for name in ("unzip", "parse_headers")] == ["Cached"] * 2
    assert web.statuses == [503, 200, 304]


def test_a_dataset_has_its_own_schedule(service, listing, web):
    api = service.api
    sync = api.deployment("sync")
    assert [(s["schedule"]["cron"], s["active"]) for s in sync["schedules"]] == [
        ("0 2 * * *", True)
    ]
    listing(f"- source: {web.serve('/timed.csv', CSV)}\n  parquet: timed\n")
    soon = datetime.now(UTC) + timedelta(seconds=10)
    schedule = {"interval": 60, "anchor_date": soon.isoformat()}
    schedules = f"/deployments/{sync['id']}/schedules"
    body = [{"schedule": schedule, "parameters": {"only": ["timed"]}}]
    (added,) = api.post(schedules, json=body).raise_for_status().json()
    # The scheduler looks at a changed deployment at once, and at the others each minute.
    api.patch(f"/deployments/{sync['id']}", json={"tags": ["changed"]}).raise_for_status()

    def fired():
        named = api.find("flow_runs", flow_runs={"name": {"any_": ["timed"]}})
        return [run for run in named if run["auto_scheduled"]]

    api.finished(eventually(fired)[0])
    api.delete(f"{schedules}/{added['id']}").raise_for_status()
    assert service.db.one("select count(*) from timed") == 2
    assert (service.home / "timed" / "timed.parquet").is_file()


def test_deployments_follow_the_file_and_keep_their_pauses(service, listing):
    api = service.api

    def schedules(name):
        found = api.datasets().get(name, {}).get("schedules", [])
        return [(s["schedule"]["cron"], s["schedule"]["timezone"], s["active"]) for s in found]

    (Path(service.lines["Datasets"]).parent / "near.csv").write_bytes(CSV)
    entries = (
        "- {name: ingest, source: near.csv, table: by_night}\n- source: near.csv\n  schedule: "
    )
    listing(entries + "{cron: 0 6 29 2 *, timezone: Asia/Tokyo}")
    assert eventually(lambda: schedules("near")) == [("0 6 29 2 *", "Asia/Tokyo", True)]
    near = api.datasets()["near"]
    pause = f"/deployments/{near['id']}/schedules/{near['schedules'][0]['id']}"
    api.patch(pause, json={"active": False}).raise_for_status()
    api.finished(api.trigger("sync", **api.deployment("sync")["schedules"][0]["parameters"]))
    assert {"by_night", "near"} & {*service.db.tables()} == {"by_night"}
    assert api.deployment("ingest")["entrypoint"].endswith("ingest.ingest")
    link = urlsplit(service.lines["Overview"]).path
    eventually(lambda: all(link in one["description"] for one in api.find("deployments")))

    listing("- sorce: near.csv")
    eventually(lambda: "failing" in api.deployment("sync")["tags"])
    assert "Did you mean source?" in api.get(f"/artifacts/{link.rpartition('/')[2]}").text
    listing("- {source: near.csv, schedule: 0 7 29 2 *}")
    eventually(lambda: "failing" not in api.deployment("sync")["tags"])
    assert schedules("near") == [("0 7 29 2 *", "UTC", False)]
    assert not [name for name in api.datasets() if name.startswith("ingest")]


class Hook(Handler):
    def do_POST(self):
        self.server.sent.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(204)
        self.end_headers()


@contextmanager
def notified_as_the_guide_says(api):
    """Yield what a webhook gets, through the block and the automation that the UI would make."""
    guide = " ".join((ROOT / "docs" / "guides" / "service.md").read_text("utf-8").split())
    steps = (
        r"of the type \*\*(.+?)\*\*.*? `(\{.+?\})`.*? flow `(\w+)`.*? states (.+?)\..*? `(\{\{.+?)`"
    )
    kind, data, flow, states, body = re.search(steps, guide).groups()
    (block_type,) = api.find("block_types", block_types={"name": {"like_": kind}})
    (schema,) = api.find(
        "block_schemas", block_schemas={"block_type_id": {"any_": [block_type["id"]]}}
    )
    with WebServer(Hook) as hook:
        block = {"name": "hook", "block_type_id": block_type["id"], "block_schema_id": schema["id"]}
        block["data"] = {"name": "hook", "url": hook.url, "json_data": json.loads(data)}
        block = api.post("/block_documents/", json=block).raise_for_status().json()
        flow_id = api.get(f"/flows/name/{flow}").json()["id"]
        trigger = {
            "type": "event",
            "posture": "Reactive",
            "match": {"prefect.resource.id": "prefect.flow-run.*"},
            "match_related": {
                "prefect.resource.role": "flow",
                "prefect.resource.id": f"prefect.flow.{flow_id}",
            },
            "for_each": ["prefect.resource.id"],
            "expect": [f"prefect.flow-run.{state}" for state in re.findall(r"[A-Z]\w+", states)],
        }
        action = {"type": "send-notification", "block_document_id": block["id"], "body": body}
        automation = {"name": "failures", "trigger": trigger, "actions": [action]}
        made = api.post("/automations/", json=automation).raise_for_status().json()
        yield hook.sent
        api.delete(f"/automations/{made['id']}").raise_for_status()


def test_a_datasets_failure_and_its_cancel_reach_a_webhook_and_status(service, listing, web):
    api = service.api
    web.serve("/s3cret/feed.csv", Answer(status=404), STALLED)
    with notified_as_the_guide_says(api) as heard:
        listing(f"- {web.url}/${{FEED_TOKEN}}/feed.csv")
        eventually(lambda: "feed" in api.datasets())
        failed = api.finished(api.trigger("ingest/feed", name="feed"), "FAILED")
        (message,) = eventually(lambda: heard)
        assert re.fullmatch(rf"(?s)feed: .*/feed.csv answered 404.*{failed['id']}", message["text"])

        run = api.trigger("ingest/feed", name="feed")
        eventually(lambda: len(web.requests) == 2)
        api.post(f"/flow_runs/{run['id']}/set_state", json={"state": {"type": "CANCELLING"}})
        api.finished(run, "CANCELLED")
        eventually(lambda: len(heard) == 2)
    (report,) = eventually(lambda: [one for one in api.of_run("artifacts", run) if one["key"]])
    assert report["description"] == "Interrupted: ` The run was cancelled. `"
    status = service.command("status", "--check", status=1).stdout
    assert re.search(r"feed: interrupted\n.*\n.*The run was cancelled", status)
    eventually(lambda: api.datasets()["feed"]["tags"] == ["failing"])
    assert "s3cret" not in f"{heard}{failed}{status}{api.datasets()}{api.of_run('logs', failed)}"


def test_sync_waits_for_itself(service, web, write):
    api = service.api
    file = write(f"- {web.serve('/slow.csv', STALLED, CSV)}", "slow.yaml")
    first = api.trigger("sync", file=str(file))
    eventually(lambda: web.requests)
    second = api.trigger("sync", only=["sample"])
    eventually(lambda: api.fresh(second)["state_name"] == "AwaitingConcurrencySlot")
    web.closing.set()
    api.finished(first)
    # Rather than wait for the server's next offer of the slot.
    now = {"state": {"type": "SCHEDULED"}, "force": True}
    api.post(f"/flow_runs/{second['id']}/set_state", json=now).raise_for_status()
    api.finished(second)
    assert service.db.one("select count(*) from sample_orders") == 200


def test_two_workers_share_a_batch_of_datasets(service, web):
    """The service's worker takes four runs at most, and these stall until all five have begun."""
    api = service.api
    environment = {
        **os.environ,
        **service.command.environment,
        "PREFECT_API_URL": str(api.base_url),
        "PREFECT_API_AUTH_STRING": service.lines["Login"],
        "PREFECT_WORKER_QUERY_SECONDS": "1",
    }
    command = [sys.executable, "-m", "prefect", "worker", "start", "--pool", "tablehaul"]
    command += ["--name", "second", "--limit", "1"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as worker:
        try:
            urls = [web.serve(f"/shared{n}.csv", STALLED, CSV) for n in range(5)]
            runs = [api.trigger("ingest", source=url, no_parquet=True) for url in urls]
            eventually(lambda: len(web.requests) == 5)
            assert count_runs(psutil.Process(worker.pid).children()) == 1
            web.closing.set()
            for run in runs:
                api.finished(run)
        finally:
            worker.terminate()
    assert [service.db.one(f"select count(*) from shared{n}") for n in range(5)] == [2] * 5


def test_registering_again_keeps_what_was_set_in_the_ui(service, write):
    api = service.api
    sync = api.deployment("sync")
    (nightly,) = [schedule for schedule in sync["schedules"] if schedule["slug"] == "nightly"]
    schedules = f"/deployments/{sync['id']}/schedules"
    api.patch(f"{schedules}/{nightly['id']}", json={"active": False}).raise_for_status()
    own = {"schedule": {"interval": 864000}, "parameters": {"only": ["x"]}, "active": False}
    api.post(schedules, json=[own]).raise_for_status()

    def registered(*file):
        environment = {
            **os.environ,
            "PREFECT_API_URL": str(api.base_url),
            "PREFECT_API_AUTH_STRING": service.lines["Login"],
        }
        module = [sys.executable, "-m", "tablehaul.deployments.register", *file]
        subprocess.run(module, env=environment, check=True)
        return [
            (
                s["schedule"].get("cron") or s["schedule"].get("interval"),
                s["parameters"],
                s["active"],
            )
            for s in api.deployment("sync")["schedules"]
        ]

    assert ("0 2 * * *", {"unscheduled": True}, False) in registered()
    config = yaml.safe_load((ROOT / "prefect.yaml").read_text().replace("0 2 * * *", "0 3 * * *"))
    changed = registered(write(yaml.safe_dump(config), "prefect.yaml"))
    assert ("0 3 * * *", {"unscheduled": True}, False) in changed
    assert (864000, {"only": ["x"]}, False) in changed
    assert len(changed) == len(sync["schedules"]) + 1


def test_what_dies_is_restarted_or_said_to_be_down(service):
    before = pids(service)
    for component in ("server", "worker"):
        psutil.Process(before[component]).kill()
    eventually(lambda: pids(service)["worker"] != before["worker"])
    assert "Service: up, at" in service.command("status").stdout
    for component in ("supervisor", "worker"):
        psutil.Process(pids(service)[component]).kill()
    health = service.command.json("status")["service"]
    assert [health[name] for name in ("server", "worker")] == ["running", "down"]
    assert service.command("up").stdout == service.output


def test_down_leaves_no_process_and_up_resumes(service, web):
    run = service.api.trigger("ingest", source=web.serve("/never.csv", STALLED))
    eventually(lambda: web.requests)
    running = processes_of(service.home)
    assert count_runs(running) == 1
    assert "worker, the Prefect server, the private database" in service.command("down").stdout
    for process in running:
        with suppress(psutil.NoSuchProcess):
            assert process.status() == psutil.STATUS_ZOMBIE
    assert "not running" in service.command("down").stdout
    assert (
        service.command("sql", "select current_setting('listen_addresses') = ''").stdout.split()[2]
        == "t"
    )

    assert service.command("up").stdout == service.output
    service.api.finished(run, "CRASHED")
    assert service.db.one("select count(*) from before_up") == 200
