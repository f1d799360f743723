"""Apply the options that name columns: --type, --columns, --rename and --dropna."""

from collections import Counter

from tablehaul.errors import TablehaulError
from tablehaul.messages import listed
from tablehaul.options import Cleaning
from tablehaul.plan.column_names import SYSTEM_COLUMNS
from tablehaul.plan.table_plan import Plan


def shaped(plan: Plan, cleaning: Cleaning) -> Plan:
    """A column answers to its name in the table, in the source, and before it was renamed."""
    columns = list(plan.columns)
    positions = {column.source_name: column.position for column in reversed(columns)}
    positions |= {column.name: column.position for column in columns}

    def find(name: str, option: str) -> int:
        if (position := positions.get(name, positions.get(name.strip()))) is None:
            raise TablehaulError(
                f"{plan.name} has no column {listed([name])}, which {option} names.",
                f"Its columns are {listed((column.name for column in plan.columns), 30)}.",
            )
        return position

    for old, _, new in (pair.rpartition("=") for pair in cleaning.rename):
        position = find(old, "--rename")
        columns[position] = columns[position].replace(name=new, unnamed=False)
    positions |= {column.name: column.position for column in columns}
    for name, _, kind in (pair.rpartition("=") for pair in plan.reading.type):
        position = find(name, "--type")
        columns[position] = columns[position].replace(wanted=kind, declared=None, unnamed=False)
    picked = list(dict.fromkeys(find(name, "--columns") for name in cleaning.columns))
    for position in picked:
        columns[position] = columns[position].replace(unnamed=False)
    required = [find(name, "--dropna-columns") for name in cleaning.dropna_columns]
    if cleaning.dropna and not required:
        required = picked or [column.position for column in columns]
    plan = plan.replace(columns=columns, picked=picked, required=required)

    names = Counter([*(column.name for column in plan.table_columns), *SYSTEM_COLUMNS])
    if taken := [name for name, count in names.items() if count > 1]:
        raise TablehaulError(f"The column name {listed(taken)} is taken.", "Choose another.")
    return plan
