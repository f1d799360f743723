"""The names of flag columns, and of the long-named columns that make room for `_flag`."""

from collections.abc import Collection

from tablehaul.infer.column import Column
from tablehaul.options import MAX_NAME_BYTES
from tablehaul.plan.column_names import unique, with_suffix, without_middle

_SUFFIX = "_flag"
_ROOM = MAX_NAME_BYTES - len(_SUFFIX)


def short_names(names: list[str]) -> dict[str, str]:
    """Return a distinct name with room for the suffix, for each of these that has none."""
    long = [name for name in names if len(name.encode()) > _ROOM]
    return dict(
        zip(long, unique([without_middle(n, _ROOM) for n in long], names, _ROOM), strict=True)
    )


def with_flag_columns(columns: list[Column], extras: list[Column]) -> list[Column]:
    """Give each column whose type has flags a column for them, called NAME_flag if that is free."""
    if not any(column.type.has_flags or column.flags for column in columns):
        return columns
    columns = [
        c.replace(name=c.hints.short_name if c.type.has_flags else c.hints.long_name)
        if c.name in (c.hints.long_name, c.hints.short_name) and not c.hints.flag_name
        else c
        for c in columns
    ]
    flagged = [column for column in columns if column.type.has_flags]
    wanted = [c.hints.flag_name or with_suffix(c.name, _SUFFIX) for c in flagged]
    names = unique(wanted, [column.name for column in (*columns, *extras)])
    flags = {
        column.position: Column(name=name, source_name="", position=-3)
        for column, name in zip(flagged, names, strict=True)
    }
    return [column.replace(flags=flags.get(column.position)) for column in columns]


def with_earlier_names(
    columns: list[Column], existing: Collection[str], flagged: Collection[str]
) -> list[Column]:
    """Give long-named columns and their flags the names that a table has, whatever their values.

    `flagged` are the `existing` columns that have had flags.
    """
    # A table of the first release has flag columns that are named after a long name's start.
    uncut = [
        hints.long_name
        for hints in (column.hints for column in columns)
        if hints.long_name in flagged and hints.short_name + _SUFFIX not in existing
    ]
    flag_names = dict(zip(uncut, unique([with_suffix(n, _SUFFIX) for n in uncut]), strict=True))

    def settled(column: Column) -> Column:
        short, long = column.hints.short_name, column.hints.long_name
        name = next((name for name in (long, short) if name and name in existing), "")
        if column.hints.flag_name or not name:
            return column
        flag_name = flag_names.get(name, short + _SUFFIX)
        return column.replace(name=name).with_hints(flag_name=flag_name)

    return list(map(settled, columns))
