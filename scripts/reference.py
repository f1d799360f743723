"""Print docs/reference.md, from the declarations of the commands, options and settings."""

from collections.abc import Iterator
from itertools import groupby
from typing import Literal, get_args, get_origin

from tablehaul.cli.app import Output, app
from tablehaul.cli.parameters import Option, options_of
from tablehaul.options import IngestOptions
from tablehaul.settings import Settings

_END = """| `PREFECT_API_URL` | | The Prefect server, or Prefect Cloud. Your Prefect profile is \
honoured too. Unset: a temporary server. |

## Output and exit status

Results go to standard output; progress and logs go to standard error. The exit status is 0 for
success (warnings included), 1 for a failed run, 2 for wrong usage and 130 after Ctrl-C.

After a successful run, `--json` prints one object:

| key | meaning |
|---|---|
| `source`, `sha256` | The address, without login and query, and the checksum of its content. |
| `warnings` | A list of texts. |
| `tables[].source` | The file's path inside the download. |
| `tables[].table` | The table's name, ready to paste into SQL. |
| `tables[].status` | `loaded` or `unchanged`. |
| `tables[].load_id` | The load's `id` in `_tablehaul.loads`. |
| `tables[].rows`, `rejected`, `dropped` | Records loaded, kept in `_tablehaul.rejects`, and \
dropped on request (always 0). |
| `tables[].skipped_lines` | Lines above the table, blank lines and repeated headers. |
| `tables[].parquet` | The file's absolute path, or null. |
| `tables[].columns[]` | `name`, `source_name`, `type`, and `missing`: how often each marker \
became NULL. |"""


def _row(option: Option) -> str:
    name = f"--{option.name.replace('_', '-')}" if option.name != "source" else "SOURCE"
    kind, default = option.field.annotation, option.field.default
    names = f"`{name}`" + (f", `--no-{option.name}`" if kind == bool | None else "")
    choices = [c for part in get_args(kind) if get_origin(part) is Literal for c in get_args(part)]
    among = f" One of: {', '.join(choices)}." if choices else ""
    return f"| {names} | {f'`{default}`' if default else ''} | {option.help}{among} |"


def _lines() -> Iterator[str]:
    yield "# Reference\n\n<!-- Made by `make reference`. Edit the declarations instead. -->\n"
    yield "## Commands\n\n| command | what it does |\n|---|---|"
    for name in app:
        if not name.startswith("-"):
            yield f"| `tablehaul {name}` | {app[name].help.splitlines()[0]} |"
    yield "\n## Options of `ingest`"
    options = [*options_of(IngestOptions), *options_of(Output)]
    for (model, group), members in groupby(options, lambda option: (option.model, option.group)):
        in_python = f" In Python, these go in `{group}={{...}}`." if group else ""
        yield f"\n{model.__doc__}{in_python}\n\n| option | default | meaning |\n|---|---|---|"
        yield from map(_row, members)
    yield "\n## Environment\n\n| variable | default | meaning |\n|---|---|---|"
    for name, field in Settings.model_fields.items():
        default = f"`{int(field.default)}`" if isinstance(field.default, int | float) else ""
        meaning = " ".join((field.description or "").split())
        yield f"| `TABLEHAUL_{name.upper()}` | {default} | {meaning} |"
    yield _END


if __name__ == "__main__":
    print("\n".join(_lines()))
