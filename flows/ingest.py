"""The ingest flow. `python flows/ingest.py ARGS` is `tablehaul ingest ARGS`.

download -> unzip -> parse headers -> stage -> check -> publish -> export
"""

import sys

if __name__ == "__main__":
    from tablehaul.cli import main

    sys.exit(main(["ingest", *sys.argv[1:]]))

from collections import defaultdict
from typing import Any
from uuid import uuid4

from prefect import flow

from tablehaul.errors import data_state
from tablehaul.fetch.own_outputs import OwnOutputs
from tablehaul.options import IngestOptions
from tablehaul.plan.constants import with_constants
from tablehaul.plan.source_plan import SourcePlan
from tablehaul.plan.table_names import dataset_name, with_table
from tablehaul.plan.table_options import loading_options
from tablehaul.prefect_support.each_table import for_each_table
from tablehaul.prefect_support.form import form_fields
from tablehaul.prefect_support.options_flow import takes
from tablehaul.prefect_support.policies import NOTHING_CHANGED, unsearched
from tablehaul.prefect_support.run import FLOW_OPTIONS, named_by, open_run
from tablehaul.prefect_support.status import failure_recorded, record_files, record_success
from tablehaul.records.files import Download
from tablehaul.records.loaded_files import LoadedFiles
from tablehaul.records.periods import Period
from tablehaul.report import Report
from tablehaul.runtime.settings import settings
from tablehaul.store.delivery import Loaded
from tablehaul.store.feed import Feed
from tablehaul.store.feed_report import combined
from tablehaul.tasks.download import download
from tablehaul.tasks.export import check_outputs, export_csv, export_parquet
from tablehaul.tasks.headers import parse_headers
from tablehaul.tasks.load import connect, find_loaded_files, load
from tablehaul.tasks.periods import download_period, load_period
from tablehaul.tasks.split import split_loaded
from tablehaul.tasks.transform import transform
from tablehaul.tasks.unzip import unzip

FORM = form_fields(IngestOptions, required="source")


def _subject(options: IngestOptions) -> list[str]:
    return [options.schema, dataset_name(options), *(() if options.table else options.select)]


@takes(IngestOptions)
@flow(flow_run_name=named_by(IngestOptions, dataset_name), **FLOW_OPTIONS)
def ingest(
    source: Any = FORM["source"],
    *,
    table: Any = FORM["table"],
    schema: Any = FORM["schema"],
    select: Any = FORM["select"],
    sha256: Any = FORM["sha256"],
    force: Any = FORM["force"],
    stale_after: Any = FORM["stale_after"],
    mode: Any = FORM["mode"],
    key: Any = FORM["key"],
    index: Any = FORM["index"],
    changed_files: Any = FORM["changed_files"],
    reload: Any = FORM["reload"],
    schema_changes: Any = FORM["schema_changes"],
    loaded_at_column: Any = FORM["loaded_at_column"],
    keep: Any = FORM["keep"],
    parquet: Any = FORM["parquet"],
    no_parquet: Any = FORM["no_parquet"],
    csv: Any = FORM["csv"],
    split_to: Any = FORM["split_to"],
    reading: Any = FORM["reading"],
    cleaning: Any = FORM["cleaning"],
    checks: Any = FORM["checks"],
    periods: Any = FORM["periods"],
    snapshots: Any = FORM["snapshots"],
    splitting: Any = FORM["splitting"],
    fetching: Any = FORM["fetching"],
    limits: Any = FORM["limits"],
    tables: Any = FORM["tables"],
) -> Report:
    """Load a dataset into PostgreSQL tables, and write each as Parquet."""
    with (
        open_run(IngestOptions, locals(), _subject) as run,
        failure_recorded(run.options, run.wording),
    ):
        options, batch = with_table(run.options), uuid4().hex
        own_outputs = connect(options)
        if options.is_dated:
            report, identity, results = _ingest_periods(options, own_outputs, batch)
        else:
            fetched = download(
                options.source, options.sha256, options.select, options.fetching, own_outputs
            )
            planned, by_table, loads = _load(fetched, options, batch)
            results = for_each_table(
                lambda one: _export(one, by_table), loads, _are_side_by_side(options)
            )
            report = _report(fetched.address, fetched.sha256, [planned], results)
            identity = fetched.identity
        record_success(options, identity, results)
    return run.publish(report)


def _load(
    fetched: Download, options: IngestOptions, batch: str
) -> tuple[SourcePlan, dict[str, IngestOptions], list[Loaded]]:
    """Take one delivery into its tables. Return its plan, and each table's options and result."""
    contents = unzip(unsearched(fetched), options.select, options.limits, bool(options.table))
    loaded_files = LoadedFiles([])
    if options.table and options.for_table(options.table).mode == "append" and not fetched.period:
        loaded_files = find_loaded_files(unsearched(fetched), unsearched(contents), options)
    planned = parse_headers(
        unsearched(fetched), unsearched(contents), unsearched(options), unsearched(loaded_files)
    )

    plans = dict(planned.plans)
    if options.parquet or options.csv or options.split_to:
        check_outputs(options, fetched, list(plans))
    with data_state(NOTHING_CHANGED):
        for name, plan in planned.plans.items():
            own = options.for_table(name)
            transformed = transform(plan, name, own) if own.cleaning.transform else plan
            plans[name] = with_constants(transformed, own, fetched.period)
        by_table = loading_options(options, plans)

    conditions, side_by_side = options.checks.check, _are_side_by_side(options)
    loads = load(
        unsearched(fetched),
        unsearched(plans),
        unsearched(by_table),
        conditions,
        batch,
        side_by_side,
    )
    return planned, by_table, loads


def _ingest_periods(
    options: IngestOptions, own_outputs: OwnOutputs, batch: str
) -> tuple[Report, str, list[Loaded]]:
    """Load each period that is due, and then write the tables' files once."""
    assert options.table
    own, planned, fetched = options.for_table(options.table), [], []
    by_table = {options.table: own}
    of_lists: defaultdict[str, dict[Period, Loaded]] = defaultdict(dict)

    def steps(download: Download) -> Loaded:
        assert download.period
        plan, table_options, (loaded, *children) = _load(download, options, batch)
        for child in children:
            of_lists[child.target.name][download.period] = child
            by_table[child.target.name] = table_options[child.target.name]
        planned.append(plan.replace(plans={}))
        fetched.append(download.sha256)
        return loaded

    with data_state(NOTHING_CHANGED):
        feed = Feed(own)
        feed.run(
            lambda period: download_period(str(period), unsearched(options), own_outputs),
            lambda download: load_period(download, steps),
        )
        result = feed.result()
    results = [result, *(combined(one, {}) for one in of_lists.values())] if result else []
    results = [_export(one, by_table) for one in results]
    if failure := feed.failure(results[0] if results else None):
        for one in results:
            record_files(options, one)
        raise failure
    sha256 = fetched[-1] if fetched else ""
    return _report(feed.address, sha256, planned, results), feed.identity, results


def _are_side_by_side(options: IngestOptions) -> bool:
    return bool(settings().dask_scheduler) and not options.limits.workers


def _report(source: str, sha256: str, planned: list[SourcePlan], results: list[Loaded]) -> Report:
    return Report(
        source=source,
        sha256=sha256,
        tables=[result.report for result in results],
        other_files=sum(plan.other_files for plan in planned),
        warnings=[text for plan in planned for text in plan.warnings]
        + [text for result in results for text in result.warnings],
    )


def _export(loaded: Loaded, by_table: dict[str, IngestOptions]) -> Loaded:
    """Write the files that a table's options ask for."""
    options = by_table[loaded.target.name]
    if not options.no_parquet:
        loaded = export_parquet(unsearched(loaded), options)
    if options.csv:
        loaded = export_csv(loaded, options)
    if options.split_to:
        loaded = split_loaded(loaded, options, len(by_table) == 1)
    return loaded
