"""This module adds the rows of the files that a table does not have yet."""

from tablehaul.plan.table_plan import Plan
from tablehaul.store import loaded_files
from tablehaul.store.modes.base import Mode
from tablehaul.store.publisher import Published, Publisher
from tablehaul.store.saved_conventions import Conventions


class Append(Mode):
    """Append takes each file once, however often it is offered."""

    leaves_dead_rows = False
    tracks_files = True

    def new_files(self) -> Plan | None:
        delivery = self.delivery
        marks = loaded_files.marks_in(self.connection, delivery.target)
        force = delivery.options.force
        return loaded_files.without_loaded(delivery.plan, marks, delivery.table_name, force=force)

    def update(self, publisher: Publisher, conventions: Conventions) -> Published:
        relation = publisher.lock("ROW EXCLUSIVE")
        was_empty = publisher.is_empty()
        evolution = publisher.plan_widening(relation, conventions.untyped)
        publisher.alter(evolution)
        publisher.insert(evolution, publisher.rows)
        notes = publisher.finish(evolution, relation)
        added = {column.name for column in evolution.added}
        return Published(publisher.count_rows(), was_empty, added, notes=notes)
