"""`tablehaul sync --dry-run`."""

import json

from tablehaul.cli.prefect_home import set_prefect_home
from tablehaul.datasets.entries import Dataset, chosen
from tablehaul.datasets.location import find_file
from tablehaul.errors import UsageError
from tablehaul.fetch.address import masked
from tablehaul.fetch.source import identify
from tablehaul.messages import counted, joined, printable
from tablehaul.options import SyncOptions


def print_dry_run(options: SyncOptions, *, as_json: bool) -> None:
    """Check the file, and print what a sync would load. No server and no source is asked."""
    set_prefect_home()
    from tablehaul.prefect_support.dataset_runs import read_checked  # It imports Prefect.

    path = find_file(options.file)
    datasets = chosen(read_checked(path, path.parent), options, path)
    found, errors = [], []
    for dataset in datasets:
        try:
            found.append(_facts(dataset))
        except UsageError as error:
            errors.append(error)
    if errors:
        raise UsageError(joined(*(error.what for error in errors), separator="\n"), errors[0].fix)
    if as_json:
        print(json.dumps({"file": str(path), "datasets": found}))
        return
    lines = [f"{path}: {counted(len(found), 'dataset')} would run."]
    for dataset, facts in zip(datasets, found, strict=True):
        schema, table = facts["schema"], facts["table"]
        into = f"{schema}.{table}" if table else f"the schema {schema}"
        lines += [
            "",
            f"{dataset.name}: {facts['mode']}, into {into}",
            f"  Source:   {facts['source']}",
            f"  Schedule: {dataset.schedule or 'with the nightly sync'}",
        ]
    print("\n".join(map(printable, lines)))


def _facts(dataset: Dataset) -> dict[str, object]:
    options = dataset.options
    with masked(dataset.masks):
        address, _ = identify(options.source)
    return {
        "name": dataset.name,
        "source": address,
        "schema": options.schema,
        "table": options.table,
        "mode": options.load_mode,
        "schedule": dataset.schedule and dataset.schedule.model_dump(),
    }
