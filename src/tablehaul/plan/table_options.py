"""The options that apply to each of a source's tables.

An option that names a column applies to every table that has the column, or as TABLE.COLUMN to one.
"""

from collections.abc import Callable, Collection, Mapping
from functools import partial

from tablehaul.errors import TablehaulError
from tablehaul.formats.spool.nested_table import Nesting
from tablehaul.messages import Message, joined, listed, mention
from tablehaul.options import IngestOptions
from tablehaul.options.column_types import DemandedType
from tablehaul.plan.column_options import column_spellings
from tablehaul.plan.links import nesting_of
from tablehaul.plan.planning import ROW_NUMBER
from tablehaul.plan.reshaping import applies, made_names
from tablehaul.plan.table_plan import Plan

# The table of a list is loaded as its root is, and by default also read and kept so.
_OF_FAMILY = ("mode", "as_of", "flatten", "unnest")
_INHERITED = (
    *("null", "date_order", "first_year", "decimal_mark", "floats", "retype"),
    *("keep", "no_parquet", "schema_changes", "loaded_at_column"),
)
_KEEPING_RECORDS = {"dropna", "dropna_columns", "columns", "rename"}
_OF_ROOT: dict[str, object] = {
    **{"key": [], "latest_by": None, "delete_missing": False},
    **{"changed_files": None, "reload": False},
}


def reading_options(
    options: IngestOptions, columns: Mapping[str, Collection[str]], nestings: Mapping[str, Nesting]
) -> dict[str, IngestOptions]:
    """Return each table's options for its plan, given the names of its source's columns."""
    scope = _Scope(options, columns, nestings)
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
    for table in nestings:
        cleaning = scope.options[table].cleaning.model_dump(exclude_defaults=True)
        if refused := cleaning.keys() - _KEEPING_RECORDS:
            raise TablehaulError(
                Message.of(
                    "{option} cannot be used on {table}, whose rows {--unnest} links.",
                    option=mention(max(refused)),
                    table=table,
                ),
                "Leave one of them out.",
            )
    return scope.options


def keys_of(options: IngestOptions, columns: Mapping[str, Collection[str]]) -> dict[str, list[str]]:
    """Return each table's --key, given the names of its source's columns."""
    scope = _Scope(options, columns, {})
    scope.narrow("rename", scope.rename, must_apply=False)
    for table, own in scope.options.items():
        added = own.reading.file_column, own.loaded_at_column, own.reading.row_number and ROW_NUMBER
        scope.columns[table] |= {pair.rpartition("=")[2] for pair in own.cleaning.rename}
        scope.columns[table] |= {name for name in added if name}
    scope.narrow("key", scope.group, must_apply=False)
    return {
        table: list(dict.fromkeys(name.strip() for text in own.key for name in text.split(",")))
        for table, own in scope.options.items()
    }


def loading_options(options: IngestOptions, plans: dict[str, Plan]) -> dict[str, IngestOptions]:
    """Return each table's options for its load and its files, with --check not yet narrowed."""
    nestings = {table: nesting for table, plan in plans.items() if (nesting := nesting_of(plan))}
    scope = _Scope(options, {t: column_spellings(plan) for t, plan in plans.items()}, nestings)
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
        keyless = [t for t, own in scope.options.items() if own.mode == mode and not own.key]
        if keyless := [table for table in keyless if table not in scope.children]:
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

    def __init__(
        self,
        options: IngestOptions,
        columns: Mapping[str, Collection[str]],
        nestings: Mapping[str, Nesting],
    ) -> None:
        self._general = options
        self._own = {table: options.own_texts(table) for table in columns}
        self.columns = {table: set(names) for table, names in columns.items()}
        self.options = {table: options.for_table(table) for table in columns}
        self.children = {table for table, nesting in nestings.items() if nesting.parent}
        self._empty = {table for table, nesting in nestings.items() if nesting.is_empty}
        for table in self.children:
            self.options[table] = _child_options(options, table, nestings[table].root)
        for table in self._empty:
            self._own[table] = set()
            self.options[table] = self.options[table].with_values(check=options.checks.check)

    def narrow(
        self, option: str, resolve: Callable[[str, str], str | None], *, must_apply: bool = True
    ) -> None:
        """Keep each value of the option only for the tables that it applies to."""
        given = self._general.value_of(option)
        tables = self.columns.keys() - (self.children if option in _OF_ROOT else set())
        must_apply &= len(tables) > 1 and tables.isdisjoint(self._empty)
        for text in _values(given) if must_apply else ():
            if not any(resolve(table, text) for table in tables):
                raise applies_nowhere(option, [text], self.columns)
        for table, options in self.options.items():
            if not (texts := _values(options.value_of(option))):
                continue
            # A value that is meant for this table stays, so that its plan reports a wrong name.
            found = [
                resolve(table, text)
                or (text if len(tables) == 1 or text in self._own[table] else None)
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


def _child_options(options: IngestOptions, table: str, root: str) -> IngestOptions:
    given, of_root = options.ungrouped(options.tables.get(table, {})), options.for_table(root)
    if refused := [name for name in (*_OF_FAMILY, *_OF_ROOT) if name in given]:
        raise TablehaulError(
            joined(f"{table} has a list of {root}, and no ", mention(refused[0]), " of its own."),
            f"Give that option to {root}.",
        )
    values = {n: of_root.value_of(n) for n in (*_OF_FAMILY, *_INHERITED) if n not in given}
    values |= {} if "min_rows" in given else {"min_rows": None}
    return options.for_table(table).with_values(**values, **_OF_ROOT)


def _values(value: list[str] | str | None) -> list[str]:
    return value if isinstance(value, list) else list(filter(None, [value]))
