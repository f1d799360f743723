"""The benchmark's jobs, in the order in which they run and are shown."""

from collections.abc import Callable
from datetime import timedelta
from typing import NamedTuple

import variants
import workloads
from files import FULL_ROWS, Recipe
from measuring import Run
from sales import EPOCH
from steps import NO_PARQUET, Steps

Step = Callable[[Steps], Run]


class Job(NamedTuple):
    """A timed command. One with a yardstick has a row in the results."""

    name: str
    label: str
    step: Step
    against: str = ""
    """The job that is its yardstick."""
    after: str = ""
    """The job that leaves the table as this one needs it."""
    less: str = ""
    """The job whose time is subtracted as start-up: the same command on 100 rows."""
    is_repeated: bool = False
    """Whether it runs in every round, and not only in the first."""
    only_reads: bool = False


SALES = Recipe(workloads.sales, FULL_ROWS)
MILLION = Recipe(workloads.sales, 1_000_000)
MEDIUM = Recipe(workloads.sales, 200_000)
SMALL = Recipe(workloads.sales, 60_000)
TINY = Recipe(workloads.sales, 100)
ARCHIVE = Recipe(variants.as_7z, SALES)
CHANGED = Recipe(variants.changed, SALES)
MILLION_CHANGED = Recipe(variants.changed, MILLION)
YEARS = Recipe(workloads.years, 1_000_000)

PSQL = "`psql`"
PEERS = {
    "duckdb-defaults": "DuckDB, defaults",
    "duckdb-exact": "DuckDB, whole-file types, exact",
    "dlt-arrow": "dlt, Arrow and ADBC",
    "pandas-to-sql": "pandas to_sql, by COPY",
}
_DAYS = (f"--since={EPOCH}", f"--until={EPOCH + timedelta(variants.PERIODS - 1)}")


def _load(recipe: Recipe, *options: str) -> Step:
    return lambda steps: steps.load(recipe, NO_PARQUET, *options)


def _format(name: str, label: str, write: Callable[..., workloads.Workload], *options: str) -> Job:
    return Job(name, label, _load(Recipe(write, MEDIUM), *options), "medium")


def _shape(name: str, label: str, recipe: Recipe) -> list[Job]:
    return [
        Job(f"psql-{name}", PSQL, lambda steps: steps.psql_load(recipe)),
        Job(name, f"{label}, net", _load(recipe), f"psql-{name}", less="tiny"),
    ]


def _peer(name: str) -> Job:
    return Job(
        name,
        f"The plain CSV by {PEERS[name]}",
        lambda steps: steps.peer_load(SALES, name.replace("-", "_")),
        "psql",
    )


def _reading(name: str, label: str, step: Step, of: str, against: str = "", less: str = "") -> Job:
    return Job(name, label, step, against, after=of, less=less, only_reads=True)


def _repeated(*jobs: Job) -> list[Job]:
    return [job._replace(is_repeated=True) for job in jobs]


_JOBS = [
    *_repeated(
        Job("script", "`7z x` and `psql`", lambda s: s.unpack_and_copy(ARCHIVE)),
        Job(
            "default",
            "**The default job**: URL to 7z to table and Parquet",
            lambda s: s.load(ARCHIVE, by_url=True),
            "script",
        ),
    ),
    Job(
        "append",
        "Append of 2 rows to it, with Parquet",
        lambda s: s.reload(Recipe(variants.two_more, SALES), "--mode=append"),
        "empty-flow",
        after="default",
    ),
    *_repeated(
        Job("psql", PSQL, lambda s: s.psql_load(SALES)),
        Job("csv", "The plain CSV", _load(SALES), "psql"),
    ),
    _reading(
        "rerun", "An unchanged rerun", lambda s: s.reload(SALES, NO_PARQUET), "csv", "empty-flow"
    ),
    _reading("psql-export", PSQL, Steps.psql_export, "csv"),
    _reading(
        "export-parquet",
        "Export to Parquet, net",
        lambda s: s.export(SALES, "parquet"),
        "csv",
        "psql-export",
        less="export-tiny",
    ),
    _reading(
        "duckdb-export",
        "The same by DuckDB",
        lambda s: s.duckdb_export(SALES),
        "csv",
        "psql-export",
    ),
    *_repeated(
        Job(
            "replace",
            "Replace",
            lambda s: s.replace(CHANGED),
            "psql",
            after="csv",
        ),
        Job(
            "merge", "Merge, one row in ten changed", lambda s: s.merge(CHANGED), "psql", "replace"
        ),
    ),
    Job(
        "replace-view",
        "Replace of a table that has a view",
        lambda s: s.replace(CHANGED, under_view=True),
        "psql",
        after="csv",
    ),
    *map(_peer, PEERS),
    *_repeated(
        Job("medium", "as CSV", _load(MEDIUM)),
        _format("json", "200,000 rows as a JSON array", variants.as_json_array),
        _format("jsonl-nested", "As JSON Lines with a nested field", variants.as_nested_json_lines),
        _format("xml", "As XML", variants.as_xml),
        _format("xlsx", "As xlsx", variants.as_xlsx),
        _format("sqlite", "As SQLite", variants.as_sqlite),
    ),
    _format("jsonl", "As flat JSON Lines", variants.as_json_lines),
    _format("parquet", "As Parquet", variants.as_parquet),
    _format("geojson", "As GeoJSON", variants.as_geojson),
    _format("unnest", "As lists of four, with `--unnest`", variants.as_baskets, "--unnest=items"),
    Job("small", "as one CSV", _load(SMALL)),
    Job("html", "60,000 rows as an HTML table", _load(Recipe(variants.as_html, SMALL)), "small"),
    Job(
        "backfill",
        f"As a backfill of {variants.PERIODS} periods",
        lambda s: s.load(Recipe(variants.as_periods, SMALL), NO_PARQUET, *_DAYS, by_url=True),
        "small",
    ),
    Job("long", "as CSV", _load(Recipe(variants.as_clean, YEARS))),
    Job("unpivot", "`--unpivot` to 1,000,000 rows", _load(YEARS, "--unpivot=2000.."), "long"),
    Job("psql-million", PSQL, lambda s: s.psql_load(MILLION)),
    Job(
        "history",
        "History of 1,000,000 rows, one in ten changed",
        lambda s: s.history(MILLION, Recipe(variants.as_second_snapshot, MILLION_CHANGED)),
        "psql-million",
    ),
    Job(
        "rollback",
        "`rollback` of a replace of 1,000,000 rows",
        lambda s: s.rollback(MILLION, MILLION_CHANGED),
        "psql-million",
    ),
    Job("million", "", _load(MILLION)),
    _reading("psql-export-million", PSQL, Steps.psql_export, "million"),
    *_repeated(
        _reading(
            "export-csv",
            "`export` of 1,000,000 rows to CSV",
            lambda s: s.export(MILLION, "csv"),
            "million",
            "psql-export-million",
        ),
        _reading(
            "profile",
            "`profile` of the same",
            lambda s: s.profile(Recipe(variants.with_profile, MILLION)),
            "million",
            "export-csv",
        ),
        _reading(
            "split", "`split` of the same", lambda s: s.split(MILLION), "million", "export-csv"
        ),
    ),
    *_shape(
        "files",
        "500 small files",
        Recipe(variants.as_small_files, Recipe(workloads.sales, 250_000)),
    ),
    *_shape("wide", "785 columns", Recipe(workloads.wide, 40_000)),
    *_shape("text", "Text", Recipe(workloads.text, 500_000)),
    *_shape("cp1252", "cp1252", Recipe(workloads.european, 2_000_000)),
    *_repeated(
        Job("empty-flow", "an empty flow", Steps.empty_flow, only_reads=True),
        Job("tiny", "100 rows", _load(TINY), "empty-flow"),
    ),
    _reading("export-tiny", "", lambda s: s.export(TINY, "parquet"), "tiny"),
]
JOBS = {job.name: job for job in _JOBS}
