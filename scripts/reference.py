"""The page docs/reference.md, printed from the declarations of commands, options and settings."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, get_args, get_origin

from tablehaul.cli.app import DisplayOptions, DryRunOptions, PreviewOptions, app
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
    "`sync`, on the command line only": DryRunOptions,
    "`inspect` and every flow": DisplayOptions,
    "`profile`": ProfileOptions,
    "`up`": UpOptions,
}
_POSITIONAL = {
    (model, model.flat()[0].name)
    for model in _MODELS.values()
    if model not in (DisplayOptions, DryRunOptions, PreviewOptions, UpOptions)
}
_TOPICS = {
    "Setting up": "installing database prefect service compose scale-out",
    "Getting files": "sources periods dataset-pages downloads several-files",
    "Reading": "text layout formats nested types reshaping cleaning",
    "Loading": "loading conventions snapshots several-tables checks rollback guarantees ledger",
    "Getting data out": "outputs export splits",
    "Automating": "sync python results",
}
_PAGES = Path(__file__).parents[1] / "docs" / "reference"
_OPTION_HEADER = "\n| option | default | meaning |\n|---|---|---|"


def _link(page: str) -> str:
    heading = (_PAGES / f"{page}.md").read_text(encoding="utf-8").partition("\n")[0]
    return f"[{heading.removeprefix('# ')}](reference/{page}.md)"


def _row(option: Option) -> str:
    name = f"--{option.name.replace('_', '-')}"
    name = option.name.upper() if (option.model, option.name) in _POSITIONAL else name
    name = name if option.has_flag else option.name
    kind, default = option.field.annotation, option.default
    names = f"`{name}`" + (f", `--no-{option.name}`" if kind == bool | None else "")
    choices = [c for part in get_args(kind) if get_origin(part) is Literal for c in get_args(part)]
    among = f" One of: {', '.join(choices)}." if choices else ""
    return f"| {names} | {f'`{default}`' if default else ''} | {option.help}{among} |"


def _option_lines(model: type[Options]) -> Iterator[str]:
    """Yield a table of the plain options, and a section for each group."""
    groups: dict[str | None, list[Option]] = {}
    for option in model.flat():
        groups.setdefault(option.group, []).append(option)
    for group, options in groups.items():
        if group and model is not IngestOptions:
            yield f"\nIt also takes the options of [{group}](#{group})."
            continue
        if group:
            yield f"\n### {group}\n\n{options[0].model.__doc__}"
        yield _OPTION_HEADER
        yield from map(_row, options)


def _lines() -> Iterator[str]:
    yield "# Reference\n\n<!-- Made by `make reference`. Edit the declarations instead. -->\n"
    yield "This page lists the commands, options and variables. The rules are on these pages:\n"
    yield "| topic | pages |\n|---|---|"
    for topic, pages in _TOPICS.items():
        yield f"| {topic} | {' · '.join(map(_link, pages.split()))} |"
    yield "\n## Commands\n\n| command | what it does |\n|---|---|"
    for name in app:
        if not name.startswith("-"):
            yield f"| `tablehaul {name}` | {app[name].help.splitlines()[0]} |"
    yield "\nIn the run form, options are grouped as they are below."
    for commands, model in _MODELS.items():
        yield f"\n## Options of {commands}"
        yield from _option_lines(model)
    yield "\n## Environment\n\n| variable | default | meaning |\n|---|---|---|"
    for name, field in Settings.model_fields.items():
        default = f"`{int(field.default)}`" if isinstance(field.default, int | float) else ""
        meaning = " ".join((field.description or "").split())
        yield f"| `TABLEHAUL_{name.upper()}` | {default} | {meaning} |"
    yield "| `PREFECT_API_URL` | | The [Prefect server](reference/prefect.md), or Prefect Cloud. |"


if __name__ == "__main__":
    print("\n".join(_lines()))
