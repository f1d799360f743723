"""The findings of `inspect`, saved as entries of datasets.yaml."""

import json
import os
import textwrap
from pathlib import Path
from typing import Any

import yaml

from tablehaul.datasets.document import read_document
from tablehaul.datasets.entries import read_datasets
from tablehaul.datasets.variables import escaped
from tablehaul.errors import UsageError
from tablehaul.fetch.address import is_local, redact_url
from tablehaul.formats.contract import SourceTable, split_label
from tablehaul.formats.delimited.table import DelimitedTable
from tablehaul.infer.convention import shared_answers
from tablehaul.messages import Message, listed
from tablehaul.options import IngestOptions
from tablehaul.options.column_types import COLUMN_TYPES, DemandedType
from tablehaul.plan.links import added_columns, nesting_of
from tablehaul.plan.table_options import loading_options
from tablehaul.plan.table_plan import Plan
from tablehaul.records.partitions import partitioned_folder
from tablehaul.runtime.disk import atomic_write

_COLUMN_OPTIONS = (
    *("type", "rename", "columns", "dropna_columns", "index", "unique", "not_null", "check"),
)


def save_entries(path: Path, options: IngestOptions, plans: dict[str, Plan]) -> bool:
    """Add an entry for each table after those that the file has, whose comments stay.

    If a URL may hold a secret, only the file's owner can read it afterwards. Return whether so.
    """
    earlier = path.read_text(encoding="utf-8") if path.exists() else ""
    is_blank = all(line.lstrip()[:1] in ("", "#") for line in earlier.splitlines())
    if not is_blank:
        names = {dataset.name for dataset in read_datasets(path, path.parent)}
        if taken := names & plans.keys():
            raise UsageError(
                f"{path} already has {listed(sorted(taken))}.",
                Message.of("Remove that entry, or pass {--table}."),
            )
    given, by_table = _options_of(options), loading_options(options, plans)
    if options.checks.check:  # Only this needs a database, and only for several tables.
        from tablehaul.store.checks.conditions import with_conditions

        by_table = with_conditions(by_table, plans, options.checks.check)
    sources = [_as_saved(source, path.absolute().parent) for source in options.sources]
    given["source"] = sources if isinstance(options.source, list) else sources[0]
    entries = []
    for table, plan in plans.items():
        if (nesting := nesting_of(plan)) and nesting.parent:
            continue
        own = _options_of(by_table[table]) | {"source": given["source"]}
        found = _findings(plan)
        if nesting:
            own, found = _of_family([table, *nesting.children], by_table, plans)
            own["source"] = given["source"]
        if types := [*found.get("type", ()), *own.get("type", ())]:
            own["type"] = list(dict.fromkeys(types))
        entry = {
            "name": table,
            "source": given["source"],
            "table": table,
            **found,
            **own,
        }
        if len(plans) > 1 + len(nesting.children if nesting else ()):
            entry["select"] = _patterns(plan)
        entries.append(entry)
    text = _joined(earlier, _block(entries)) if is_blank else _with_entries(path, earlier, entries)
    has_secret = any(
        isinstance(value, str) and redact_url(value) != value
        for value in (*given.values(), *sources)
    )
    mode = path.stat().st_mode if path.exists() else 0o666
    with atomic_write(path) as temporary:
        temporary.touch(mode & 0o700 if has_secret else mode)
        temporary.write_text(text, encoding="utf-8")
        if path.exists() and not has_secret:
            temporary.chmod(mode)
    return has_secret


def _of_family(
    tables: list[str], by_table: dict[str, IngestOptions], plans: dict[str, Plan]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the options and the findings of one entry for a table and those of its lists."""
    root, by_name = tables[0], {}
    for table in tables:
        own, plan = _options_of(by_table[table]), plans[table]
        added = added_columns(plan)
        types = [text for text in _findings(plan)["type"] if text.partition("=")[0] not in added]
        own["type"] = list(dict.fromkeys([*types, *own.get("type", ())]))
        by_name[table] = {name: own[name] for name in _COLUMN_OPTIONS if own.get(name)}
    general = {k: v for k, v in _options_of(by_table[root]).items() if k not in _COLUMN_OPTIONS}
    found = {k: v for k, v in _findings(plans[root]).items() if k != "type"}
    return general | {"tables": by_name}, found


def _with_entries(path: Path, text: str, entries: list[dict[str, Any]]) -> str:
    """Return a file's text with these entries in its list, in that list's style."""
    listing = read_document(path, text).datasets
    start, end = listing.start_mark, listing.end_mark
    before, after = text[: end.index], text[end.index :]
    if not listing.flow_style:
        return _joined(before, textwrap.indent(_block(entries), " " * start.column)) + after
    if not listing.value:
        rest_of_line, _, after = after.partition("\n")
        heading = f"{text[: start.index].rstrip(' ')}{rest_of_line}\n".lstrip("\n")
        return heading + textwrap.indent(_block(entries), "  " if start.column else "") + after
    first = text.index("[", start.index) + 1
    items = "".join(f"{escaped(json.dumps(entry, ensure_ascii=False))},\n " for entry in entries)
    return text[:first] + items + text[first:]


def _block(entries: list[dict[str, Any]]) -> str:
    return escaped(yaml.safe_dump(entries, sort_keys=False, allow_unicode=True))


def _joined(earlier: str, block: str) -> str:
    return f"{earlier.rstrip()}\n\n{block}".lstrip("\n")


def _as_saved(source: str, folder: Path) -> str:
    """Return a source as a file in this folder names it."""
    if not is_local(source):
        return source
    path = Path(source).expanduser().absolute()
    return os.path.relpath(path, folder) if path.is_relative_to(folder) else str(path)


def _options_of(options: IngestOptions) -> dict[str, Any]:
    return options.ungrouped(options.model_dump(exclude_defaults=True))


def _patterns(plan: Plan) -> list[str]:
    """Return the patterns of --select that pick a table's file, or its folder of partitions."""
    names = [table.name for table in plan.source_tables]
    if (folder := partitioned_folder(names[0])) is None:
        return names
    file_names = {name.rpartition("/")[2] for name in names}
    return [f"{folder}/*=*/{file_names.pop() if len(file_names) == 1 else '*'}".lstrip("/")]


def _findings(plan: Plan) -> dict[str, Any]:
    """Return the options that pin what was found, as far as all the table's files agree."""
    if plan.origin:
        return {}
    layouts = [_layout_options(part.table) for part in plan.parts if part.table.layout]
    found: dict[str, Any] = {
        key: value
        for key, value in (layouts[0] if layouts else {}).items()
        if value is not None and all(layout.get(key) == value for layout in layouts)
    }
    if "widths" not in found and any(layout.get("widths") for layout in layouts):
        found.pop("delimiter", None)  # Each file's widths are then found again.
    if len(paths := {part.table.records_path for part in plan.parts}) == 1 and None not in paths:
        found["records"] = paths.pop()
    found |= shared_answers(column.type.convention for column in plan.table_columns)
    found["type"] = [
        str(DemandedType(column.name, column.type.name, column.hints.format))
        for column in plan.table_columns
        if column.position >= 0
        and column.statistics.has_values
        and column.type.name in COLUMN_TYPES
        # A demand for jsonb would take the strings of a JSON file for JSON text.
        and (column.type.name != "jsonb" or column.hints.wanted)
    ]
    return found


def _layout_options(table: SourceTable) -> dict[str, Any]:
    assert table.layout
    options: dict[str, Any] = {}
    if isinstance(table, DelimitedTable):
        options["encoding"] = None if table.text.encoding == "ascii" else table.text.encoding
        options["delimiter"] = table.dialect.delimiter_name.strip('"')
        options["widths"] = ",".join(map(str, table.dialect.widths)) or None
        options["quote"] = table.dialect.quote or "none"
        options["escape"] = "backslash" if table.dialect.escaped else None
    if split_label(table.name)[1]:
        return options  # The options about lines apply to a file's first table alone.
    options["layout"] = "report" if table.is_report else "plain"
    options["skip_lines"] = table.lines_above
    options["header"] = table.layout.header is not None
    # --header-rows would join a plain file's rows of units to its names.
    if table.is_report or not table.layout.unused_rows:
        options["header_rows"] = table.layout.header_rows or None
    return options
