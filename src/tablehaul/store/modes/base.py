"""This module has the base class of the modes, with a method for each point where they differ."""

from abc import ABC, abstractmethod

from sqlalchemy import Connection

from tablehaul.errors import TablehaulError
from tablehaul.plan.table_plan import Plan
from tablehaul.store.catalog import Relation
from tablehaul.store.delivery import Delivery
from tablehaul.store.ledger import Entry
from tablehaul.store.publisher import Published, Publisher
from tablehaul.store.saved_conventions import Conventions


class Mode(ABC):
    """A Mode decides for one delivery. A load calls its methods in the order of this class."""

    keeps_rows = True
    """The table's rows stay, so the source is read with the table's names and types."""
    leaves_dead_rows = True
    """Publishing deletes or updates rows, so the table is vacuumed afterwards."""
    tracks_files = False
    """`new_files` alone decides whether there is anything to load."""

    def __init__(self, connection: Connection, delivery: Delivery) -> None:
        self.connection = connection
        self.delivery = delivery

    def check_table(self, relation: Relation, previous: Entry | None) -> None:
        """Fail if this mode must not load the existing table. `previous` is its latest load."""
        if not relation.is_table:
            raise self.not_an_ordinary_table()

    def new_files(self) -> Plan | None:
        """Return the plan of what is to be loaded, or None if the table has it all."""
        return self.delivery.plan

    def check_plan(self, plan: Plan) -> None:  # noqa: B027
        """Fail, before anything is staged, if the plan's columns do not suit this mode."""

    def create(self, publisher: Publisher) -> Published:
        """Publish the staged rows as a new table."""
        return publisher.rename_staging()

    @abstractmethod
    def update(self, publisher: Publisher, conventions: Conventions) -> Published:
        """Publish the staged rows into the existing table."""

    def not_an_ordinary_table(self) -> TablehaulError:
        """Return the error for a view or the like that has the table's name."""
        return TablehaulError(
            f"{self.delivery.table_name} exists, and is not an ordinary table.",
            "Choose another name with --table.",
        )
