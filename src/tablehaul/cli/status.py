"""`tablehaul status` and `tablehaul drop`."""

import json
import sys
from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby

import httpx

from tablehaul.errors import TablehaulError, UsageError
from tablehaul.messages import counted, printable
from tablehaul.prefect_support.overview import publish_overview
from tablehaul.records.periods import ranges_text
from tablehaul.servers.health import Health, service_health
from tablehaul.servers.logs import log_file
from tablehaul.servers.processes import api_client
from tablehaul.servers.service import Service
from tablehaul.store.dropping import Known, drop_table, find_known
from tablehaul.store.ledger.status import DatasetStatus, RunStatus, TableStatus, read_status

_AGE_UNITS = (("day", 86_400), ("hour", 3_600), ("minute", 60))


def print_status(*, as_json: bool, must_be_ok: bool) -> None:
    """Print the state of the service, and of each dataset and table."""
    health = service_health()
    if not as_json:
        print(_service_line(health), flush=True)  # Known even if the database is down.
    status = read_status()
    problems = _faults(health) + [f"{name}: {one.state}" for name, one in status.problems]
    if as_json:
        facts = status.model_dump(mode="json", exclude={"database_key"})
        print(json.dumps({**facts, "service": health.model_dump(), "ok": not problems}))
    else:
        tables = [line for table in status.shown_tables for line in _table_lines(table)]
        lines = (tables or ["", "No table has been loaded."]) + _listing_lines(status.datasets)
        print("\n".join(map(printable, lines)), flush=True)
    if must_be_ok and problems:
        raise TablehaulError("\n- ".join(["Not all is well:", *problems]))


def _faults(health: Health) -> list[str]:
    states = health.model_dump(exclude={"ui"})
    return [f"the {n} is {s}" for n, s in states.items() if s not in ("running", "stopped")]


def _service_line(health: Health) -> str:
    if faults := _faults(health):
        remedy = "`tablehaul down` and " if health.server == "not answering" else ""
        return (
            f"Service: {', '.join(faults)}. See the logs in {log_file('server').parent}, and run"
            f" {remedy}`tablehaul up`."
        )
    if health.worker == "running":
        return f"Service: up, at {health.ui}"
    line = "Service: not up, so nothing runs on a schedule."
    return f"{line} Local runs are at {health.ui}" if health.ui else line


def _table_lines(table: TableStatus) -> list[str]:
    size = "no table" if table.rows is None else counted(table.rows, "row")
    details = {
        "Source": table.source,
        "Last success": _when(table.last_success) or "never",
        "Last change": _when(table.last_change),
        **({"Because of": f"the dataset {table.dataset}"} if table.dataset else _trouble(table)),
        "Gaps": ranges_text(table.gaps),
        "Parquet": table.parquet,
    }
    return ["", f"{table.table}: {table.state}, {size}", *_detail_lines(details, "  ")]


def _listing_lines(datasets: list[DatasetStatus]) -> list[str]:
    """Return a line for each file and dataset, with the details of those that are not well."""
    lines = []
    for file, own in groupby(datasets, lambda dataset: dataset.file):
        lines += ["", f"Datasets of {file}"]
        for one in own:
            change = f"; last change {_when(one.last_change)}" if one.last_change else ""
            lines.append(f"  {one.name or 'The whole file'}: {one.state}{change}")
            lines += [] if one.ok else _detail_lines(_trouble(one), "    ")
    return lines


def _trouble(one: RunStatus) -> dict[str, str | None]:
    return {
        "Last run": _when(one.last_run) if one.last_run != one.last_success else "",
        "Stale since": _when(one.stale_since),
        "Error": " ".join((one.error or "").split()),
    }


def _detail_lines(details: dict[str, str | None], indent: str) -> list[str]:
    return [f"{indent}{name + ':':<14}{text}" for name, text in details.items() if text]


def _when(moment: datetime | None) -> str:
    if not moment:
        return ""
    seconds = (datetime.now(UTC) - moment).total_seconds()
    ages = (counted(int(seconds // size), unit) for unit, size in _AGE_UNITS if seconds >= size)
    age = next(ages, None)
    return f"{moment.astimezone():%Y-%m-%d %H:%M}, {f'{age} ago' if age else 'just now'}"


def _dropped(known: Known, files: list[str]) -> str:
    first = f"the table {known.name}, its" if known.oid else f"{known.name}'s"
    return printable(" and ".join([f"{first} entries in the ledger", *files]))


def drop(table: str, *, is_confirmed: bool) -> None:
    """Ask, and drop a table with its ledger entries, kept versions and default Parquet file."""
    # `status` need not import these.
    from tablehaul.write.files.places import default_parquet_files, lock_default_parquet_files
    from tablehaul.write.versions import delete_unrecorded

    known = find_known(table)
    owner = (known.target, known.name, known.database)
    if not is_confirmed:
        what = _dropped(known, default_parquet_files(*owner))
        confirm(f"Delete {what}?", "Nothing was dropped.")
    files = drop_table(known, lock_default_parquet_files(*owner))
    delete_unrecorded(known.name)
    print(f"Deleted {_dropped(known, files)}.")
    refresh_overview()


def confirm(question: str, otherwise: str) -> None:
    """Fail unless the user answers yes."""
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if not (answer := sys.stdin.readline()):
        raise UsageError("There was no answer.", "Pass --yes.", otherwise)
    if answer.strip().lower() not in ("y", "yes"):
        raise TablehaulError(otherwise)


def refresh_overview() -> None:
    if (service := Service.read()).running("server"):
        with api_client(service) as api, suppress(httpx.HTTPError):
            publish_overview(api.request, service.page_url)
