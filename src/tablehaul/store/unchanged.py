"""Deliveries that a table does not take: it has them already, or they were rolled back."""

import logging
from functools import cached_property

from sqlalchemy import Connection

from tablehaul.messages import Message, MessageLike, listed
from tablehaul.store import ledger
from tablehaul.store.delivery import Delivery, Loaded, as_it_stands
from tablehaul.store.ledger import Entry, kept, periods
from tablehaul.store.modes.base import Mode
from tablehaul.store.postgres import catalog
from tablehaul.store.postgres.catalog import Relation

log = logging.getLogger(__name__)


class Past:
    """A table's earlier loads, as far as they concern one delivery."""

    def __init__(self, connection: Connection, delivery: Delivery) -> None:
        self._connection, self._delivery = connection, delivery
        self.relation = relation = catalog.describe(connection, delivery.target)
        self.previous = ledger.latest_load(connection, relation.oid) if relation else None
        self._undone: dict[int, set[str]] = {}
        if relation and not delivery.options.force:
            self._undone = kept.rolled_back(connection, delivery.target, delivery.download.period)

    @property
    def undone_files(self) -> set[str]:
        """The checksums of the files that were rolled back."""
        return set().union(*self._undone.values())

    @property
    def was_rolled_back(self) -> bool:
        return self._delivery.checksums in self._undone.values()

    def same_load(self, mode: Mode, *, is_trial: bool = False) -> Loaded | None:
        """Return an earlier load's result, if it was this delivery and the table is as it was."""
        delivery, options, previous = self._delivery, self._delivery.options, self.previous
        if not (previous and self.relation):
            return None
        is_same = previous.fingerprint == delivery.fingerprint
        if is_same and delivery.flow_run_id and previous.flow_run_id == delivery.flow_run_id:
            return delivery.result(previous, "loaded")  # Only the answer to its COMMIT was lost.
        if self._has_period():
            return self.nothing_new(self._connection, {}, [])
        # With --mode, another source takes the table over, and that has to be recorded.
        takes_over = options.mode and previous.source_identity != delivery.download.identity
        if not is_same or options.force or takes_over or mode.tracks_files:
            return None
        if not self._is_as_left(previous, self.relation):
            return None
        if not is_trial:
            mode.on_unchanged(previous)
            log.info("%s is unchanged: no load", delivery.table_name)
        return delivery.result(previous, "unchanged")

    def nothing_new(
        self, connection: Connection, copies: dict[str, str], warnings: list[MessageLike]
    ) -> Loaded:
        """Return the result of a delivery that brings the table no rows."""
        delivery, download = self._delivery, self._delivery.download
        log.info("%s takes no rows: no load", delivery.table_name)
        # A rollback may have undone the only load of a table that the user had made.
        previous = self.previous or ledger.entry(connection, max(self._undone))
        result = as_it_stands(connection, delivery.target, previous, delivery.mode_name)
        if delivery.options.force and result.report.table_rows < previous.table_rows:
            warning = Message.of(
                "{table} has had these files, and {--force} appends none twice. If their rows were"
                " deleted, pass {--reload}.",
                table=delivery.table_name,
            )
            warnings = [*warnings, warning]
        files = len(delivery.plan.source_tables)
        report = result.report.replace(source=delivery.plan.name, files=files, copies=copies)
        return result.replace(
            report=report, source=download.address, sources=download.paths, warnings=warnings
        )

    def rollback_warnings(self, names: list[str]) -> list[MessageLike]:
        """Return the warning that these files are passed over, if there are any."""
        warning = Message.of(
            "{files} was rolled back out of {table}, and is not loaded again without {--force}.",
            files=listed(names),
            table=self._delivery.table_name,
        )
        return [warning] if names else []

    def _is_as_left(self, previous: Entry, relation: Relation) -> bool:
        if not dict(previous.table_columns).items() <= relation.types.items():
            return False
        return bool(self._rows == previous.table_rows)

    @cached_property
    def _rows(self) -> int:
        return catalog.count_rows(self._connection, self._delivery.target)

    def _has_period(self) -> bool:
        """Return whether the delivery is of a period that the table has just as it is."""
        delivery, download, mode = self._delivery, self._delivery.download, self._delivery.mode_name
        if not download.period or delivery.options.force or mode == "replace":
            return False
        loaded = periods.loaded_periods(self._connection, delivery.target, download.identity)
        if not (own := loaded.get(download.period)):
            return False
        return own.sha256 == download.sha256 and (mode == "append" or not own.is_overwritten)
