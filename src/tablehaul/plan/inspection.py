"""What `ingest` would do, found without a database or Prefect."""

import json
import math
import re
from decimal import Decimal
from typing import Any

import pyarrow as pa

from tablehaul.columnar.decimals import DECIMAL, as_exponent_strings
from tablehaul.columnar.texts import as_texts
from tablehaul.errors import UsageError
from tablehaul.infer.statistics import number_text
from tablehaul.messages import Message, as_flag
from tablehaul.options import IngestOptions
from tablehaul.plan.batches import chunks_of, read_chunk
from tablehaul.plan.constants import with_constants
from tablehaul.plan.links import check_list_is_there, linked, nesting_of
from tablehaul.plan.reshaping import suggest_reshaping
from tablehaul.plan.scan import examine
from tablehaul.plan.shared_keys import differing_keys, shared_key_types, with_key_types
from tablehaul.plan.source_plan import fetch_period, fetch_source, plan_source, unpack_source
from tablehaul.plan.suggestions import suggest_nesting, suggest_types
from tablehaul.plan.table_names import with_table
from tablehaul.plan.table_options import loading_options
from tablehaul.plan.table_plan import Plan
from tablehaul.plan.tally import Tally
from tablehaul.plan.transform import transform_plan
from tablehaul.records.files import Download
from tablehaul.records.loaded_files import LoadedFiles
from tablehaul.records.periods import Period, step_of
from tablehaul.report import Report, TableReport
from tablehaul.runtime import cache

_PREVIEW_BYTES = 1 << 16


class TablePreview(TableReport):
    """The report on a table that was not loaded, with its first rows."""

    preview: list[list[Any]]
    """Values that JSON cannot hold exactly, such as decimals, dates and NaN, are text."""
    suggestions: list[str]
    """Options that may give the table a better shape, or a column a better type."""


class Inspection(Report):
    """The report of `inspect`."""

    tables: list[TablePreview]  # type: ignore[assignment]


def inspect(options: IngestOptions, rows: int) -> tuple[Inspection, dict[str, Plan]]:
    """Return the report, with this many rows of each table, and each table's final plan."""
    with cache.in_use():
        options = with_table(options)
        download = _fetch(options)
        contents = unpack_source(download, options.select, options.limits, bool(options.table))
        source = plan_source(download, contents, options, LoadedFiles([]))
        plans, tallies = _examine_all(source.plans, options, download.period)
        loading_options(options, plans)  # This fails on a name that `ingest` would not find.
        tables, warnings = [], [*source.warnings]
        for name, plan in plans.items():
            warnings += tallies[name].warnings(plan)
            table = ".".join(map(_quoted, (options.schema, name)))
            facts = plan.report(table, "inspected", None, tallies[name].counts)
            preview, suggestions = _preview(plan, rows), _suggestions(plan)
            tables.append(TablePreview(**dict(facts), preview=preview, suggestions=suggestions))
    report = Inspection(
        source=download.address,
        sha256=download.sha256,
        tables=tables,
        other_files=source.other_files,
        warnings=warnings,
    )
    return report.worded(as_flag), plans


def _fetch(options: IngestOptions) -> Download:
    """Fetch the source or, of a dated address, the first period that is named."""
    if not options.is_dated:
        return fetch_source(options.source, options.sha256, options.select, options.fetching)
    if not (label := next(iter(options.periods.period), options.periods.since)):
        raise UsageError("The address has a date in it.", Message.of("Name a {--period}."))
    period = Period.at(Period.parse(label.partition("..")[0]).start, step_of(options.sources[0]))
    return fetch_period(options, period).replace(period=period)


def _examine_all(
    provisional: dict[str, Plan], options: IngestOptions, period: Period | None
) -> tuple[dict[str, Plan], dict[str, Tally]]:
    """Return each table's final plan and its totals."""
    plans: dict[str, Plan] = {}
    tallies = {}
    by_table = {name: options.for_table(name) for name in provisional}
    for name, plan in provisional.items():
        own = by_table[name]
        if spec := own.cleaning.transform:
            plan = transform_plan(plan, spec, own.limits, force=options.force)
        check_list_is_there(plan)
        plan = _with_links(with_constants(plan, own, period), plans)
        plans[name], tallies[name] = examine(plan, own.limits)
    shared, retyped = shared_key_types(plans), set[str]()
    for name, plan in plans.items():
        nesting = nesting_of(plan)
        if (types := differing_keys(plan, shared)) or (nesting and nesting.parent in retyped):
            again = with_key_types(_with_links(plan, plans), types)
            plans[name], tallies[name] = examine(again, by_table[name].limits)
            retyped.add(name)
    return plans, tallies


def _with_links(plan: Plan, final: dict[str, Plan]) -> Plan:
    nesting = nesting_of(plan)
    return linked(plan, final[nesting.parent]) if nesting and nesting.parent else plan


def _suggestions(plan: Plan) -> list[str]:
    chunk = next(chunks_of(plan, _PREVIEW_BYTES), None)
    rows = read_chunk(chunk).rows if chunk else None
    if rows is None:
        return suggest_reshaping(plan)
    types = suggest_types(plan.table_columns, rows)
    return suggest_reshaping(plan) + types + suggest_nesting(plan, rows)


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[a-z_][a-z0-9_]*", name) else '"' + name.replace('"', '""') + '"'


def _preview(plan: Plan, count: int) -> list[list[Any]]:
    preview: list[list[Any]] = []
    for chunk in chunks_of(plan, _PREVIEW_BYTES):
        if len(preview) >= count or (rows := read_chunk(chunk).rows) is None:
            break
        columns = map(_json_values, rows.slice(0, count - len(preview)).columns)
        preview += map(list, zip(*columns, strict=True))
    return preview


def _json_values(values: pa.Array) -> list[Any]:
    kind = values.type
    if kind == DECIMAL:
        return [
            text and number_text(Decimal(text)) for text in as_exponent_strings(values).to_pylist()
        ]
    if kind == pa.json_():
        return [text and json.loads(text) for text in values.to_pylist()]
    if kind == pa.float64():
        return [x if x is None or math.isfinite(x) else json.dumps(x) for x in values.to_pylist()]
    if kind in (pa.string(), pa.bool_()) or pa.types.is_integer(kind):
        return list(values.to_pylist())
    return [text and text.replace(".000000", "") for text in as_texts(values).to_pylist()]
