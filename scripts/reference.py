"""This script prints docs/reference.md from the declarations of commands, options and settings."""

from collections.abc import Iterator
from itertools import groupby
from typing import Literal, get_args, get_origin

from tablehaul.cli.app import OutputOptions, PreviewOptions, app
from tablehaul.options import (
    ExportOptions,
    IngestOptions,
    Option,
    Options,
    ProfileOptions,
    SplitOptions,
    SyncOptions,
    UpOptions,
)
from tablehaul.runtime.settings import Settings

_MODELS: dict[str, type[Options]] = {
    "`ingest`": IngestOptions,
    "`inspect`, besides those of `ingest`": PreviewOptions,
    "`export`": ExportOptions,
    "`split`": SplitOptions,
    "`sync`": SyncOptions,
    "`inspect` and every flow": OutputOptions,
    "`profile`": ProfileOptions,
    "`up`": UpOptions,
}
_POSITIONAL = {
    (model, next(model.flat()).name)
    for model in _MODELS.values()
    if model not in (OutputOptions, PreviewOptions, UpOptions)
}
_END = """| `PREFECT_API_URL` | | The Prefect server, or Prefect Cloud. Your Prefect profile is \
honoured too. Unset: tablehaul's own server, which starts on demand. |

## Output and exit status

Results go to standard output; progress and logs go to standard error. The exit status is 0 for
success (warnings included), 1 for a failed run, 2 for wrong usage and 130 after Ctrl-C.

After a successful run, `--json` prints one object:

| key | meaning |
|---|---|
| `source`, `sha256` | The address, without login and query, and the checksum of its content. |
| `other_files` | How many files of the source are not tables, or were not selected. |
| `warnings` | A list of texts. |
| `run_url` | The run's page in Prefect's UI. |
| `tables[].source` | The file's path inside the download. Of several, the first and a count. |
| `tables[].files` | How many files the table was loaded from. |
| `tables[].table` | The table's name, ready to paste into SQL. |
| `tables[].status` | `loaded` or `unchanged`. |
| `tables[].load_id` | The load's `id` in `_tablehaul.loads`. |
| `tables[].records`, `rows`, `rejected`, `dropped` | Records read, loaded, kept in \
`_tablehaul.rejects`, and dropped on request. |
| `tables[].rejects[]` | The `file`, `line`, `raw` text and `reason` of the first 20 rejects. |
| `tables[].mode`, `table_rows` | How the table was loaded, and how many rows it now has. |
| `tables[].merged` | For a merge or a history, how many rows were `inserted`, `updated` and \
`unchanged`. |
| `tables[].superseded` | How many of the source's rows `--latest-by` passed over. |
| `tables[].missing`, `removed` | How many of the table's rows the source lacks, and how many of \
those were deleted or closed. |
| `tables[].copies` | The files that an append passed over, each with the file that it repeats. |
| `tables[].replaced_files` | The files whose earlier rows an append deleted. |
| `tables[].checks[]` | `name`, `outcome` (`passed` or `forced`), and for a forced one its \
`count` and `detail`. |
| `tables[].skipped_lines` | \
Titles, units, notes, blank lines and repeated headers. |
| `tables[].title`, `set_aside` | The title, and each line that is no record, \
with its `label` and `text`. |
| `tables[].findings` | What was detected, as a list of texts. |
| `tables[].parquet`, `csv` | The file's absolute path or URL, or null. |
| `tables[].split` | What `split` prints, or null. |
| `tables[].columns[]` | `name`, `source_name`, `type`, `spelling`, `unit`, `nulls`, \
and `missing`: \
how often each marker became NULL. For a column of flags, `flags` counts the first 20 in sorted \
order. `range` is the least and the greatest value, as texts; \
a text column has the least and greatest of its `lengths` instead. |

For `inspect`, `status` is `inspected`, and each table has a `preview`: its first rows, as lists,
with decimals, dates, times, bytes, NaN and whatever else JSON lacks as text. Its `suggestions` name
values of `--type` that may suit it.

For `export`, the object has `to`, `rows`, `appended`, `removed_partitions` and `warnings`.
For `split`, it has `class_column`, `warnings` and `parts`: each with its `name`, `path`, `rows`,
and the counts of its `classes`.

For `sync`, the object has `file`, the `tables` and `warnings` of all datasets, and `datasets`: each
with its `name`, and a `report` as above or an `error`. It is printed even if datasets failed.

For `status`, the object has `database`, the state of each part of the `service`, `tables` and
`never_loaded`. Each of those has its `table`, `source`, `rows`, `outcome`, `error`, `parquet` and
`flow_run_id`, and the times `last_success`, `last_change` and `last_run`."""


def _row(option: Option) -> str:
    """Return the row of the Markdown table that documents one option."""
    name = f"--{option.name.replace('_', '-')}"
    name = option.name.upper() if (option.model, option.name) in _POSITIONAL else name
    name = name if option.has_flag else option.name
    kind, default = option.field.annotation, option.default
    names = f"`{name}`" + (f", `--no-{option.name}`" if kind == bool | None else "")
    choices = [c for part in get_args(kind) if get_origin(part) is Literal for c in get_args(part)]
    among = f" One of: {', '.join(choices)}." if choices else ""
    return f"| {names} | {f'`{default}`' if default else ''} | {option.help}{among} |"


def _lines() -> Iterator[str]:
    """Yield the lines of the page."""
    yield "# Reference\n\n<!-- Made by `make reference`. Edit the declarations instead. -->\n"
    yield "## Commands\n\n| command | what it does |\n|---|---|"
    for name in app:
        if not name.startswith("-"):
            yield f"| `tablehaul {name}` | {app[name].help.splitlines()[0]} |"
    for commands, model in _MODELS.items():
        yield f"\n## Options of {commands}"
        for (part, group), members in groupby(
            model.flat(), lambda option: (option.model, option.group)
        ):
            if model is SplitOptions and group:
                yield f"\nAnd those of the group `{group}`, as for `ingest`."
                continue
            in_python = f" In the run form, these are in the group `{group}`." if group else ""
            yield f"\n{part.__doc__}{in_python}\n\n| option | default | meaning |\n|---|---|---|"
            yield from map(_row, members)
    yield "\n## Environment\n\n| variable | default | meaning |\n|---|---|---|"
    for name, field in Settings.model_fields.items():
        default = f"`{int(field.default)}`" if isinstance(field.default, int | float) else ""
        meaning = " ".join((field.description or "").split())
        yield f"| `TABLEHAUL_{name.upper()}` | {default} | {meaning} |"
    yield _END


if __name__ == "__main__":
    print("\n".join(_lines()))
