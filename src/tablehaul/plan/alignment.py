"""Column matching among the files that are loaded as one table."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tablehaul.errors import TablehaulError
from tablehaul.formats.contract import SourceTable
from tablehaul.layout.tables import GROUP_COLUMN
from tablehaul.messages import Message, listed
from tablehaul.plan.column_names import column_names, snake_case
from tablehaul.plan.flag_names import short_names
from tablehaul.plan.table_plan import Part


class Field(NamedTuple):
    """A column of a file."""

    source_name: str
    usual_name: str
    """Its name unless it is renamed."""
    new_name: str | None

    @property
    def name(self) -> str:
        return self.new_name or self.usual_name

    @property
    def spellings(self) -> tuple[str, str]:
        """The names that an option may call it by, besides its new name."""
        return self.source_name.strip(), self.usual_name


@dataclass
class Alignment:
    """The table's columns, and where each file has them."""

    fields: list[Field]
    parts: list[Part] = field(default_factory=list)
    positions: dict[str, int] = field(default_factory=dict)
    """Column index by alias."""


def align(
    tables: list[SourceTable],
    renames: list[str],
    reserved: Sequence[str],
    *,
    takes_union: bool,
    may_grow: bool,
) -> Alignment:
    """Match the tables' columns by their names after the `renames`. None gets a `reserved` name.

    Tables may differ in the order of their columns, and in nameless ones at the end. If the table
    `may_grow`, some may lack columns that the widest has. With `takes_union`, any may differ.
    """
    new_names = dict(pair.rpartition("=")[::2] for pair in renames)
    headers = {
        header: _fields(header, new_names, reserved)
        for header in dict.fromkeys(table.all_names for table in tables)
    }
    widest = max(tables, key=lambda table: len(table.all_names))
    fields = {} if takes_union else dict(headers[widest.all_names])
    if not takes_union:
        _check_alike(tables, headers, widest, may_grow)
    for own in headers.values():
        for key, one in own.items():
            if key not in fields or (one.new_name and not fields[key].new_name):
                fields[key] = one
    alignment, order = Alignment(list(fields.values())), {key: n for n, key in enumerate(fields)}
    for spelling in (0, 1):
        for own in headers.values():
            names = {one.spellings[spelling]: order[key] for key, one in reversed(own.items())}
            alignment.positions |= names
    alignment.positions |= {one.name: position for position, one in enumerate(alignment.fields)}
    short = short_names([one.name for one in alignment.fields])
    alignment.positions |= {short[name]: alignment.positions[name] for name in short}
    for table in tables:
        places = {key: place for place, key in enumerate(headers[table.all_names])}
        own_places = None if list(places) == list(fields) else list(map(places.get, fields))
        alignment.parts.append(Part.model_validate({"table": table, "fields": own_places}))
    return alignment


def _fields(
    header: tuple[str, ...], new_names: dict[str, str], reserved: Sequence[str]
) -> dict[str, Field]:
    """Return a file's columns, each under the key by which other files' columns are matched."""
    usual = column_names(list(header), reserved)
    positions = {name.strip(): n for n, name in reversed(list(enumerate(header)))}
    positions |= {name: position for position, name in enumerate(usual)}
    positions |= {short: positions[name] for name, short in short_names(usual).items()}
    renamed = {positions[old]: new for old, new in new_names.items() if old in positions}
    fields = [Field(header[n], name, renamed.get(n)) for n, name in enumerate(usual)]
    names = Counter(one.name for one in fields)
    if taken := [name for name, count in names.items() if count > 1]:
        raise TablehaulError(f"The column name {listed(taken)} is taken.", "Choose another.")
    # The new name ZipCode matches another file's zip_code, unless this file has that too.
    keys = [snake_case(one.new_name) if one.new_name else one.name for one in fields]
    repeats = Counter(keys)
    return {
        key if repeats[key] == 1 else one.name: one for key, one in zip(keys, fields, strict=True)
    }


def _check_alike(
    tables: list[SourceTable],
    headers: dict[tuple[str, ...], dict[str, Field]],
    widest: SourceTable,
    may_grow: bool,
) -> None:
    """Fail, and list the differences, unless all the tables have the widest one's columns."""
    wanted = headers[widest.all_names]
    named = [n for n, name in enumerate(widest.all_names) if name not in ("", GROUP_COLUMN)]
    required = list(wanted)[: named[-1] + 1] if named else list(wanted)
    misfits = defaultdict(list)
    for table in tables:
        own = headers[table.all_names]
        lacking = [key for key in required if key not in own]
        surplus = [key for key in own if key not in wanted]
        if surplus or (lacking and not may_grow):
            differences = [f"lacks {listed(lacking)}"] if lacking else []
            differences += [f"has {listed(surplus)} too"] if surplus else []
            misfits[", and ".join(differences)].append(table.name)
    if misfits:
        lines = [f"{listed(names, 10)}: {difference}." for difference, names in misfits.items()]
        raise TablehaulError(
            "\n".join([f"These files do not have the columns of {widest.name}:", *lines[:20]]),
            Message.of(
                "To load all their columns, pass {--union-columns}, with {--rename:OLD=NEW} where a"
                " name has changed. Or pick those that belong together with {--select}, or leave"
                " {--table} out."
            ),
        )
