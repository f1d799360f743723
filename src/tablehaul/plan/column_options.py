"""The options that name columns: --type, --columns, --key and the like."""

from collections import Counter
from collections.abc import Collection, Sequence

from tablehaul.errors import TablehaulError
from tablehaul.messages import MessageLike, joined, listed, mention
from tablehaul.options import Cleaning
from tablehaul.options.column_types import DemandedType
from tablehaul.plan.column_names import SYSTEM_COLUMNS, snake_case
from tablehaul.plan.table_plan import Plan


def apply_column_options(
    plan: Plan,
    positions: dict[str, int],
    cleaning: Cleaning,
    keys: Sequence[str],
    *,
    may_lack: bool,
) -> Plan:
    """Return the plan with its columns typed, picked and required as the options say.

    `positions` has all the names that a column answers to. `keys` that name no column are no error
    here, since a transform may still add them. If the files `may_lack` columns, no name is.
    """
    columns = list(plan.columns)

    def find(names: list[str], option: str) -> list[int]:
        if not may_lack and (unknown := [name for name in names if name not in positions]):
            raise TablehaulError(
                _lacks(plan, unknown[:1], option),
                f"Its columns are {listed((column.name for column in plan.columns), 30)}.",
            )
        return list(dict.fromkeys(positions[name] for name in names if name in positions))

    for old, _, new in (pair.rpartition("=") for pair in cleaning.rename):
        # The source may have gone over to the new name by itself.
        if new not in positions and snake_case(new) not in positions:
            find([old], "rename")
    for demand in map(DemandedType.parse, plan.reading.type):
        for position in find([demand.column], "type"):
            columns[position] = columns[position].with_hints(
                wanted=demand.type, format=demand.format, is_unnamed=False
            )
    for key in (name for text in keys for name in _parts(text, positions)):
        if (at := positions.get(key, positions.get(snake_case(key)))) is not None:
            columns[at] = columns[at].with_hints(is_key=True)
    picked = find(cleaning.columns, "columns")
    for position in picked:
        columns[position] = columns[position].with_hints(is_unnamed=False)
    required = find(cleaning.dropna_columns, "dropna_columns")
    if cleaning.dropna and not cleaning.dropna_columns:
        required = picked or [column.position for column in columns]
    plan = plan.replace(columns=columns, picked=picked, required=required)

    names = Counter([*(column.name for column in plan.table_columns), *SYSTEM_COLUMNS])
    if taken := [name for name, count in names.items() if count > 1]:
        raise TablehaulError(f"The column name {listed(taken)} is taken.", "Choose another.")
    return plan


def column_spellings(plan: Plan) -> dict[str, str]:
    """Return the table's name for a column under each name that an option may call it by."""
    columns = plan.table_columns
    names = {snake_case(column.source_name): column.name for column in reversed(columns)}
    names |= {name: c.name for c in columns for name in (c.source_name.strip(), snake_case(c.name))}
    names |= {
        name: c.name for c in columns for name in (c.hints.long_name, c.hints.short_name) if name
    }
    return names | {column.name: column.name for column in columns}


def table_column_names(plan: Plan, given: list[str], option: str) -> list[str]:
    """Return the table's names of the columns that an option names, or fail if one is unknown.

    Each of the `given` texts is a name, or several with commas between them.
    """
    names = column_spellings(plan) if given else {}
    wanted = [name for text in given for name in _parts(text, names)]
    if missing := [name for name in wanted if not name or name not in names]:
        raise TablehaulError(
            _lacks(plan, missing, option),
            f"Its columns are {listed((column.name for column in plan.table_columns), 30)}.",
        )
    return list(dict.fromkeys(names[name] for name in wanted))


def _lacks(plan: Plan, names: list[str], option: str) -> MessageLike:
    return joined(f"{plan.name} has no column {listed(names)}, which ", mention(option), " names.")


def _parts(text: str, known: Collection[str]) -> list[str]:
    """Return the names in a text, which is split at its commas unless it is one `known` name."""
    return [name.strip() for name in ([text] if text.strip() in known else text.split(","))]
