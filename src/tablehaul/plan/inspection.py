"""What `ingest` would do, found without a database and without Prefect."""

import json
import re
from decimal import Decimal
from typing import Any

import pyarrow as pa

from tablehaul.columnar.decimals import DECIMAL, as_strings
from tablehaul.fetch.source import fetch
from tablehaul.infer.statistics import spelled_number
from tablehaul.options import IngestOptions
from tablehaul.plan.batches import chunks_of, read_chunk
from tablehaul.plan.planning import make_plan
from tablehaul.plan.scan import examined
from tablehaul.plan.table_names import tables_of
from tablehaul.plan.table_plan import Plan
from tablehaul.plan.transform import transformed
from tablehaul.report import Report, TableReport
from tablehaul.runtime import cache
from tablehaul.unpack.contents import unpack
from tablehaul.unpack.selection import Selection

_PREVIEW_BYTES = 1 << 16


class TablePreview(TableReport):
    preview: list[list[Any]]
    """The first rows. Decimals, dates and times are text, which keeps them exact."""


class Inspection(Report):
    tables: list[TablePreview]  # type: ignore[assignment]


def inspect(options: IngestOptions, rows: int) -> tuple[Inspection, dict[str, Plan]]:
    """The report, and each table's final plan."""
    with cache.in_use():
        download = fetch(options.source, options.sha256, Selection(options.select).choose)
        contents = unpack(download, options.select, options.limits, bool(options.table))
        plans, tables, warnings = {}, [], [*contents.warnings]
        for name, files in tables_of(download, contents, options.table).items():
            plan = make_plan(
                files, options.reading, options.cleaning, may_grow=options.mode == "append"
            )
            if spec := options.cleaning.transform:
                plan = transformed(plan, spec, options.limits, force=options.force)
            plans[name], tally = examined(plan, options.limits)
            warnings += tally.warnings(plans[name])
            table = ".".join(map(_quoted, (options.schema, name)))
            facts = plans[name].report(table, "inspected", None, tally.counts)
            tables.append(TablePreview(**dict(facts), preview=_preview(plans[name], rows)))
    report = Inspection(
        source=download.address,
        sha256=download.sha256,
        tables=tables,
        other_files=contents.other_files,
        warnings=warnings,
    )
    return report, plans


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[a-z_][a-z0-9_]*", name) else '"' + name.replace('"', '""') + '"'


def _preview(plan: Plan, count: int) -> list[list[Any]]:
    preview: list[list[Any]] = []
    for chunk in chunks_of(plan, _PREVIEW_BYTES):
        if len(preview) >= count or (rows := read_chunk(chunk).rows) is None:
            break
        columns = map(_values, rows.slice(0, count - len(preview)).columns)
        preview += map(list, zip(*columns, strict=True))
    return preview


def _values(values: pa.Array) -> list[Any]:
    if values.type == DECIMAL:
        return [text and spelled_number(Decimal(text)) for text in as_strings(values).to_pylist()]
    if pa.types.is_temporal(values.type):
        return [text and text.replace(".000000", "") for text in values.cast("string").to_pylist()]
    texts: list[Any] = values.to_pylist()
    return [text and json.loads(text) for text in texts] if values.type == pa.json_() else texts
