"""This module gives a table the source's rows and columns in place of its own."""

from tablehaul.errors import TablehaulError
from tablehaul.infer.column import Column
from tablehaul.messages import listed
from tablehaul.store.catalog import Relation, TableColumn
from tablehaul.store.database import quoted
from tablehaul.store.ledger import Entry
from tablehaul.store.modes.base import Mode
from tablehaul.store.publisher import Published, Publisher
from tablehaul.store.saved_conventions import Conventions
from tablehaul.store.schema_evolution import Change, Evolution

# Where an index or a view rests on a column of the second type, it stays for values of the first.
_WIDER = {("bigint", "numeric"), ("date", "timestamp")}


class Replace(Mode):
    """Replace deletes and inserts.

    That is slower than TRUNCATE or a rename, but only it shows every reader the old rows or the
    new, and leaves views and grants where they are.
    """

    keeps_rows = False

    def check_table(self, relation: Relation, previous: Entry | None) -> None:
        self._check_replaceable(relation)
        if not self.delivery.options.mode and (why := self._why_not_ours(previous)):
            raise TablehaulError(
                f"{self.delivery.table_name} already exists, and {why}.",
                "Pass --mode replace, append or merge; or to keep both, --table or --schema.",
            )

    def update(self, publisher: Publisher, conventions: Conventions) -> Published:
        options, plan = self.delivery.options, publisher.plan
        relation = publisher.lock("EXCLUSIVE")
        self._check_replaceable(relation)
        if not (publisher.rows or options.force) and (old_rows := publisher.count_rows()):
            raise TablehaulError(
                f"{plan.name} has no rows, and {publisher.table_name} has {old_rows:,}.",
                "To empty the table, pass --force.",
            )
        evolution = _follow_source(plan.table_columns, relation, options.schema_changes == "allow")
        publisher.check_allowed(evolution)
        publisher.run(f"DELETE FROM {publisher.target.sql}")
        publisher.alter(evolution)
        publisher.insert(evolution, publisher.rows)
        publisher.check_count(publisher.count_rows(), publisher.rows)
        added = {name for name in evolution.values if name not in relation.columns}
        return Published(publisher.rows, True, added, notes=publisher.finish(evolution, relation))

    def _check_replaceable(self, relation: Relation) -> None:
        if not relation.is_plain_table:
            raise self.not_an_ordinary_table()
        if relation.referenced_by:
            raise TablehaulError(
                f"A foreign key of {listed(relation.referenced_by)} points to"
                f" {self.delivery.table_name}, so replacing its rows would break or empty that"
                " table.",
                "Update it with --mode merge and --key, or choose another name with --table.",
            )

    def _why_not_ours(self, previous: Entry | None) -> str | None:
        """Return why the table may not be replaced unasked, or None if it is this source's own."""
        delivery = self.delivery
        if not previous:
            return "tablehaul did not load it"
        if previous.mode != "replace":
            return f"it was last loaded with --mode {previous.mode}"
        if previous.source_identity != delivery.download.identity:
            return f"it was loaded from another source, {previous.source}"
        is_same_selection = (
            delivery.selection is not None and previous.selection == delivery.selection
        )
        if previous.file != delivery.plan.name and not is_same_selection:
            return f"it was loaded from another file of this source, {previous.file}"
        return None


def _follow_source(columns: list[Column], relation: Relation, may_move: bool) -> Evolution:
    """Return the changes that give the emptied table the source's columns."""
    old, evolution = relation.columns, Evolution()
    types = {column.name: _new_type(column, old.get(column.name)) for column in columns}
    for column in columns:
        value = f"s.{quoted(column.name)}" if column.statistics.has_values else "NULL"
        evolution.values[column.name] = f"CAST({value} AS {types[column.name]})"
    kept = [name for name in old if name in types]
    retyped = [name for name in kept if old[name].type != types[name]]
    evolution.changes = [
        *(Change.dropped(name) for name in old if name not in types),
        *(Change.added(name) for name in types if name not in old),
        *(Change.retyped(name, old[name].type, types[name]) for name in retyped),
    ]

    # A column can be moved only by making it anew, which would lose what was built on it.
    in_order = [name for at, name in enumerate(kept) if kept[: at + 1] == [*types][: at + 1]]
    if may_move and not any(old[name].is_in_use for name in kept[len(in_order) :]):
        kept = in_order
    elif evolution.changes and kept != in_order:
        remark = "the columns that were there keep their order"
        evolution.changes.append(Change(remark, remark))

    evolution.added = [column for column in columns if column.name not in kept]
    evolution.steps = [
        *(f"DROP COLUMN {quoted(name)}" for name in old if name not in kept),
        *(f"ALTER {quoted(n)} TYPE {types[n]} USING NULL" for n in retyped if n in kept),
        *(f"ADD COLUMN {quoted(column.name)} {types[column.name]}" for column in evolution.added),
    ]
    evolution.rewrites = bool(evolution.steps)
    return evolution


def _new_type(column: Column, old: TableColumn | None) -> str:
    """Return the source's type for a column, unless it says nothing or the old one must stay."""
    if not old:
        return column.type.name
    has_type = column.statistics.has_values or column.hints.wanted or column.hints.declared
    is_needed = old.is_in_use and (column.type.name, old.type) in _WIDER
    return column.type.name if has_type and not is_needed else old.type
