"""The options that apply to each of a source's tables.

An option that names a column applies to every table that has the column, or as TABLE.COLUMN to one.
"""

from collections.abc import Callable, Collection, Mapping
from functools import partial

from tablehaul.errors import TablehaulError
from tablehaul.messages import Message, joined, listed, mention
from tablehaul.options import IngestOptions
from tablehaul.options.column_types import DemandedType
from tablehaul.plan.column_options import column_spellings
from tablehaul.plan.reshaping import applies, made_names
from tablehaul.plan.table_plan import Plan


def reading_options(
    options: IngestOptions, columns: Mapping[str, Collection[str]]
) -> dict[str, IngestOptions]:
    """Return each table's options for its plan, given the names of its source's columns."""
    scope = _Scope(options, columns)
    for name in ("split_column", "unpivot"):
        scope.narrow(name, partial(scope.reshaped, name))
        for table, own in scope.options.items():
            scope.columns[table] |= made_names(own.cleaning, name, scope.columns[table])
    scope.narrow("rename", scope.rename)
    for table, own in scope.options.items():
        scope.columns[table] |= {pair.rpartition("=")[2] for pair in own.cleaning.rename}
    scope.narrow("fill_down", scope.name)
    scope.narrow("type", scope.demanded_type)
    scope.narrow("columns", scope.name)
    scope.narrow("dropna_columns", scope.name)
    # A transform may still add a key's column, so `loading_options` finds those that are missing.
    scope.narrow("key", scope.group, must_apply=False)
    return scope.options


def loading_options(options: IngestOptions, plans: dict[str, Plan]) -> dict[str, IngestOptions]:
    """Return each table's options for its load and its files, with --check not yet narrowed."""
    scope = _Scope(options, {table: column_spellings(plan) for table, plan in plans.items()})
    # The plans have used these. They are narrowed again for those who report or save the options.
    scope.narrow("type", scope.demanded_type, must_apply=False)
    scope.narrow("rename", scope.rename, must_apply=False)
    for name in ("columns", "dropna_columns"):
        scope.narrow(name, scope.name, must_apply=False)
    for table, plan in plans.items():
        scope.options[table] = scope.options[table].with_values(**plan.reshaping)
    for name in ("key", "index", "unique"):
        scope.narrow(name, scope.group)
    for name in ("not_null", "latest_by", "stratify", "group", "class_column"):
        scope.narrow(name, scope.name)
    for mode in ("merge", "history"):
        if keyless := [t for t, own in scope.options.items() if own.mode == mode and not own.key]:
            raise TablehaulError(
                Message.of(
                    "{--mode:{mode}} needs a key for each table, and has none for {keyless}.",
                    mode=mode,
                    keyless=listed(keyless),
                ),
                Message.of("Pass {--key:TABLE.COLUMN}, or pick the tables with {--select}."),
            )
    return scope.options


def check_named_tables(options: IngestOptions, tables: Collection[str]) -> None:
    """Fail if `tables` has options for a table that the source lacks."""
    if unknown := [name for name in options.tables if name not in tables]:
        raise TablehaulError(
            f"There are options for the table {listed(unknown)}, which the source does not have.",
            f"Its tables are {listed(tables, 30)}.",
        )


def applies_nowhere(option: str, texts: list[str], tables: Collection[str]) -> TablehaulError:
    """Return the error for values of an option whose columns no table has."""
    return TablehaulError(
        joined("No table has the columns that ", mention(option), f" names in {listed(texts)}."),
        f"The tables are {listed(tables, 30)}; `tablehaul inspect` shows their columns.",
    )


class _Scope:
    """Each table's options, as they are narrowed one by one to what applies to it.

    Each way to name columns has a method, which returns a value as the table takes it, or None.
    """

    def __init__(self, options: IngestOptions, columns: Mapping[str, Collection[str]]) -> None:
        self._general = options
        self._own = {table: options.own_texts(table) for table in columns}
        self.columns = {table: set(names) for table, names in columns.items()}
        self.options = {table: options.for_table(table) for table in columns}

    def narrow(
        self, option: str, resolve: Callable[[str, str], str | None], *, must_apply: bool = True
    ) -> None:
        """Keep each value of the option only for the tables that it applies to."""
        given = self._general.value_of(option)
        for text in _values(given) if must_apply and len(self.columns) > 1 else ():
            if not any(resolve(table, text) for table in self.columns):
                raise applies_nowhere(option, [text], self.columns)
        for table, options in self.options.items():
            if not (texts := _values(options.value_of(option))):
                continue
            # A value that is meant for this table stays, so that its plan reports a wrong name.
            found = [
                resolve(table, text) or (text if self._is_meant_for(table, text) else None)
                for text in texts
            ]
            value = list(filter(None, found)) if isinstance(given, list) else found[0]
            self.options[table] = options.with_values(**{option: value})

    def name(self, table: str, text: str) -> str | None:
        """Resolve COLUMN or TABLE.COLUMN."""
        names = (text.strip(), text.strip().removeprefix(f"{table}."))
        return next((name for name in names if name in self.columns[table]), None)

    def group(self, table: str, text: str) -> str | None:
        """Resolve several names with commas between them, of which the table must have all."""
        names = [self.name(table, part) for part in text.split(",")]
        return self.name(table, text) or (",".join(map(str, names)) if all(names) else None)

    def reshaped(self, option: str, table: str, text: str) -> str | None:
        """Resolve a value of --split-column or --unpivot, which may begin with TABLE."""
        texts = (text.strip().removeprefix(f"{table}."), text.strip())
        return next((own for own in texts if applies(option, own, self.columns[table])), None)

    def rename(self, table: str, text: str) -> str | None:
        """Resolve OLD=NEW. It also suits a table whose files have the new name already."""
        old, _, new = text.rpartition("=")
        if name := self.name(table, old):
            return f"{name}={new}"
        is_qualified = any(old.startswith(f"{other}.") for other in self.columns.keys() - {table})
        return text if new in self.columns[table] and not is_qualified else None

    def demanded_type(self, table: str, text: str) -> str | None:
        """Resolve COLUMN=TYPE. A type that is demanded for this very table comes first."""
        demand = DemandedType.parse(text)
        if not (name := self.name(table, demand.column)):
            return None
        demands = map(DemandedType.parse, self.options[table].reading.type)
        own = [other for other in demands if other.column == f"{table}.{name}"]
        chosen = own[-1] if own and text not in self._own[table] else demand
        return str(chosen._replace(column=name))

    def _is_meant_for(self, table: str, text: str) -> bool:
        return len(self.columns) == 1 or text in self._own[table]


def _values(value: list[str] | str | None) -> list[str]:
    return value if isinstance(value, list) else list(filter(None, [value]))
